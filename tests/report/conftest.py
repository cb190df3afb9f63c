import pytest

from tests.services import Services


@pytest.fixture
def services(monkeypatch):
    with Services() as server:
        monkeypatch.setattr("poe.report.task_page.DATAPIPE", f"{server.address}/api/")
        yield server
        server.shutdown()
