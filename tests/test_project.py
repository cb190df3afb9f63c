"""The layers, the samples, and the code in the manual and examples."""

import ast
import graphlib
import inspect
import os
import re
import runpy
import shlex
import shutil
import subprocess
import sys
from collections import Counter
from pathlib import Path

import pytest

import poe
from poe_graphs.compiled import compiled
from tests.commands import run

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
ORDER = """support compute answers likelihood fitting direct sdp oenn sparse mlds study io datasets
report cli __main__"""
LAYERS = {name: place for place, name in enumerate(ORDER.split())}


def imports(path):
    for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
        if isinstance(node, ast.Import | ast.ImportFrom):
            yield from (
                f"{getattr(node, 'module', '')}.{alias.name}".strip(".").split(".")
                for alias in node.names
            )


def test_imports_point_one_way():
    for package in (ROOT / "graphs/poe_graphs", ROOT / "kernels/poe_kernels"):
        used = {parts[0] for path in package.glob("*.py") for parts in imports(path)}
        assert used & {"poe", "poe_graphs", "poe_kernels"} == {package.name}
    for path in set((ROOT / "poe").rglob("*.py")) - {ROOT / "poe/__init__.py"}:
        layer = LAYERS[path.relative_to(ROOT / "poe").parts[0].removesuffix(".py")]
        assert all(
            LAYERS.get(parts[1], 0) <= layer
            for parts in imports(path)
            if parts[0] == "poe" and parts[1:]
        ), path


def test_no_modules_import_each_other_in_a_circle():
    """Imports inside a function or for type checking count too, but not ``poe``'s lazy names."""
    modules = {
        ".".join(path.relative_to(package.parent).with_suffix("").parts).removesuffix(
            ".__init__"
        ): path
        for package in (ROOT / "poe", ROOT / "graphs/poe_graphs", ROOT / "kernels/poe_kernels")
        for path in package.rglob("*.py")
    }
    del modules["poe"]

    def module_of(parts):
        return ".".join(parts if ".".join(parts) in modules else parts[:-1])

    graph = {name: set(map(module_of, imports(path))) for name, path in modules.items()}
    assert {"poe.io.tables.cells", "poe.io.studies.joining"} <= graph["poe.io.studies.reading"]
    graphlib.TopologicalSorter(graph).prepare()  # Its CycleError names the modules.


def sources(*rooms):
    return [path for room in rooms for path in (ROOT / room).rglob("*.py")]


def lines_matching(pattern, paths):
    return [
        f"{path.name}: {line.strip()}"
        for path in paths
        for line in path.read_text(encoding="utf-8").splitlines()
        if re.search(pattern, line)
    ]


def test_nothing_tests_an_estimators_class_or_attributes_or_its_solvers_name():
    classes = "POE|MKPOE|OENN|OrdinalEmbedding|SparseEmbedding|DifferenceScale|[A-Z][a-z]+Fit"
    assert lines_matching(rf"isinstance\([^()]*\b({classes})\b", sources("poe")) == []
    assert lines_matching(r"report_?\.solver ==", sources("poe")) == []
    assert (
        lines_matching(
            r"(has|get)attr\([\w.]*(model|fit|estimator)\b,",
            sources("poe/study", "poe/report", "poe/cli"),
        )
        == []
    )


def test_only_the_command_spells_its_flags():
    outside = set(sources("poe", "graphs", "kernels")) - set(sources("poe/cli"))
    outside.remove(ROOT / "poe/__init__.py")  # A comment there mentions --help.
    assert lines_matching(r"""[\s"'(`]--[a-z]""", outside) == []


def test_no_two_classes_share_a_name():
    names = Counter(
        node.name
        for path in sources("poe", "graphs", "kernels")
        for node in ast.parse(path.read_text(encoding="utf-8")).body
        if isinstance(node, ast.ClassDef) and not node.name.startswith("_")
    )
    assert [name for name, count in names.items() if count > 1] == []


def test_no_test_imports_another():
    for path in sources("tests"):
        imported = [part for parts in imports(path) if parts[0] == "tests" for part in parts]
        assert not any(part.startswith("test_") for part in imported), path


def test_the_architecture_names_every_room_and_only_files_that_exist():
    text = (ROOT / "docs/architecture.md").read_text(encoding="utf-8")
    assert [room for room in LAYERS if f"`{room}`" not in text] == ["__main__"]
    files = re.findall(r"`([\w/]+/\w+\.py)`", text)
    assert [name for name in files if not (ROOT / name).exists()] == []


@pytest.mark.slow
def test_a_seed_gives_one_result_whether_loops_are_compiled_or_cached_and_whatever_ran_before(
    tmp_path,
):
    program = """
import sys, poe
for size in map(int, sys.argv[1:]):
    points = [[item % 7, item % 5, item % 3] for item in range(60)]
    answers = poe.datasets.simulate_answers(points, size, noise=0.3, random_state=0)
    model = poe.OrdinalEmbedding(random_state=0).fit(answers)
print(model.embedding_.tolist())
"""
    environment = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path)}
    compiling, cached, after_another = (
        subprocess.check_output([sys.executable, "-c", program, *sizes], env=environment)
        for sizes in (["6000"], ["6000"], ["200", "6000"])
    )
    assert compiling == cached == after_another


def test_a_loop_compiles_where_no_cache_can_be_written():
    double = compiled()(
        eval("lambda x: 2 * x")
    )  # With no source file it has no cache folder, as in a locked install.
    assert double(21) == 42
    assert double.signatures
    assert double.stats.cache_path is None


def test_every_public_name_exists_and_is_in_the_reference():
    reference = (ROOT / "docs/reference.md").read_text(encoding="utf-8")
    assert all(getattr(poe, name).__doc__ and f"`{name}" in reference for name in poe.__all__)


def test_the_manuals_index_links_every_page_and_example():
    linked = set(re.findall(r"([\w.]+)\)", (ROOT / "docs/index.md").read_text(encoding="utf-8")))
    assert {
        path.name for path in [*ROOT.glob("docs/*.md"), *ROOT.glob("examples/*.py")]
    } - linked == {"index.md"}


def public_api():
    """By name, the exported functions and classes, and their methods that the reference names."""
    listed = set(
        re.findall(r"`(\w+)[`(]", (ROOT / "docs/reference.md").read_text(encoding="utf-8"))
    )
    exported = [getattr(module, name) for module in (poe, poe.datasets) for name in module.__all__]
    methods = [
        method
        for owner in filter(inspect.isclass, exported)
        for name, method in inspect.getmembers(owner, inspect.isroutine)
        if name in listed and (getattr(method, "__module__", None) or "").startswith("poe")
    ]
    return {each.__qualname__: each for each in exported + methods if not inspect.ismodule(each)}


def docstring_gaps(public):
    """The parameters that a numpy-style docstring lacks."""
    parts = re.split(r"(?m)^(\w+)\n-{3,}\n", inspect.cleandoc(public.__doc__ or ""))
    sections = dict(zip(parts[1::2], parts[2::2]))
    if inspect.isclass(public) and (
        issubclass(public, Exception) or ("Attributes" in sections and "Parameters" not in sections)
    ):
        return []  # The package makes these, so users need not know their constructors.
    described = re.findall(
        r"\w+", " ".join(re.findall(r"(?m)^\S[^:\n]*", sections.get("Parameters", "")))
    )
    return [
        name for name in inspect.signature(public).parameters if name not in ("self", *described)
    ]


def test_every_public_docstring_describes_its_parameters():
    api = public_api()
    assert {
        "align",
        "simulate_answers",
        "Comparisons.from_triplets",
        "Estimator.fit",
        "Regions.save",
    } <= api.keys()
    assert {name: gaps for name, public in api.items() if (gaps := docstring_gaps(public))} == {}


@pytest.mark.parametrize("name", ["objects", "artists"])
def test_the_samples_are_what_the_simulators_write(name, tmp_path):
    getattr(poe.datasets, f"simulate_{name}")().write(tmp_path)
    assert all(
        (ROOT / "data" / name / path.name).read_bytes() == path.read_bytes()
        for path in tmp_path.glob("*.csv")
    )
    assert (
        len(poe.read_comparisons(tmp_path / "answers.csv"))
        == {"objects": 13_049, "artists": 16_000}[name]
    )


@pytest.mark.filterwarnings("ignore::poe.DataWarning")
@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
@pytest.mark.slow
def test_the_manuals_code_runs_and_its_links_lead_somewhere(page, tmp_path, monkeypatch):
    text = page.read_text(encoding="utf-8")
    assert all((page.parent / target).exists() for target in re.findall(r"\]\(([^)#:]+)[)#]", text))
    shutil.copytree(ROOT / "data", tmp_path / "data")
    monkeypatch.chdir(tmp_path)
    for language, code in re.findall(r"(?s)```(python|console)\n(.*?)```", text):
        if language == "python":
            if "import torch" in code:
                pytest.importorskip("torch")
            exec(code, {})
        for line in code.splitlines() if language == "console" else []:
            assert run(*shlex.split(line)[1:]).stdout


@pytest.mark.parametrize("example", sorted(ROOT.glob("examples/*.py")), ids=lambda path: path.name)
@pytest.mark.slow
def test_the_examples_run(example, tmp_path, monkeypatch, capsys, request):
    if "encode_" in example.read_text(encoding="utf-8"):
        request.getfixturevalue("pretrained")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "argv", [example.name])
    runpy.run_path(str(example))
    assert re.search(r"0\.\d{3}", capsys.readouterr().out)


def reproduced(paper):
    """The rows of a paper's tables, as lists of cells."""
    text = runpy.run_module(f"benchmarks.{paper}")["reproduce"](quick=True)
    return [[cell.strip() for cell in line.split("|")[1:-1]] for line in text.splitlines() if line]


@pytest.mark.filterwarnings("ignore")
@pytest.mark.slow
def test_the_poe_papers_pipeline_reproduces_in_quick_mode():
    rows = {row[0]: row[1:] for row in reproduced("poe_paper")}
    at_random, by_votes = (
        [int(cell.replace(",", "")) for cell in rows[f'Simulated objects, `cycles="{how}"`'][:4]]
        for how in ("random", "auto")
    )
    for answers, acyclic, distinct, reduced in (at_random, by_votes):
        assert answers == 13_049
        assert answers > acyclic > distinct > 2 * reduced > 0
    assert by_votes[1] > at_random[1]
    if "tags" in rows:  # The paper has 0.776 for tags and 0.790 for two kernels.
        assert float(rows["tags"][1]) > 0.776
        assert float(rows["all"][1]) > 0.79


@pytest.mark.filterwarnings("ignore")
@pytest.mark.slow
def test_the_oenn_papers_shapes_are_learnt_in_quick_mode():
    pytest.importorskip("torch")
    rows = {row[0]: row[1] for row in reproduced("oenn_paper")}
    errors = {
        name: [float(part) for part in rows[name].split()[:3:2]]
        for name in ("moons", "blobs", "circles", "soe")
    }
    # Guessing errs half the time. A hundred epochs are far from the end of training, but far from
    # that too.
    assert all(train < 0.2 and test < 0.42 for train, test in errors.values())
    assert errors["soe"][1] < 0.06
