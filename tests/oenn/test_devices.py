"""Absent, broken and full GPUs, all of them mocked, for OENN and the pretrained encoders."""

import weakref

import pytest

import poe
from poe.oenn.design import NetworkDesign

torch = pytest.importorskip("torch")
devices = pytest.importorskip("poe.compute.torch_device")
GB = 10**9
ANSWERS = [(1, 2, 3)]
NO_KERNELS = RuntimeError(
    "CUDA error: no kernel image is available for execution on the device\nCUDA kernel errors"
)
OUT_OF_MEMORY = [
    torch.cuda.OutOfMemoryError("CUDA out of memory. Tried to allocate 2.00 GiB."),
    RuntimeError("CUDA error: CUBLAS_STATUS_ALLOC_FAILED when calling `cublasCreate(handle)`"),
    RuntimeError("MPS backend out of memory (MPS allocated: 8.00 GB)"),
]
BROKEN = [
    (NO_KERNELS, "no kernels for this GPU.*pytorch.org"),
    (RuntimeError("CUDA error: out of memory"), "memory is full.*device='cpu'"),
    (
        RuntimeError("CUDA error: unknown error\nMore."),
        "reports: CUDA error: unknown error. Use device='cpu'",
    ),
]


def raises(error):
    def fail(*args, **kwargs):
        raise error

    return fail


@pytest.fixture
def gpu(monkeypatch):
    """One GPU that seems to work, with 8 GB free."""
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 1)
    monkeypatch.setattr(torch.cuda, "get_device_capability", lambda device: (9, 0))
    monkeypatch.setattr(torch.cuda, "mem_get_info", lambda index: (8 * GB, 80 * GB))
    monkeypatch.setattr(torch.cuda, "memory_reserved", lambda index: 0)
    monkeypatch.setattr(torch.cuda, "memory_allocated", lambda index: 0)
    monkeypatch.setattr(devices, "_try_arithmetic", lambda device: None)


@pytest.fixture(scope="module")
def encoder(tmp_path_factory):
    """Encode with a tiny untrained model, so that nothing is downloaded."""
    transformers = pytest.importorskip("transformers")
    folder = tmp_path_factory.mktemp("encoder")
    config = transformers.BertConfig(
        vocab_size=6, hidden_size=4, num_hidden_layers=1, num_attention_heads=1, intermediate_size=4
    )
    transformers.BertModel(config).save_pretrained(folder)
    (folder / "vocab.txt").write_text("[PAD]\n[UNK]\n[CLS]\n[SEP]\n[MASK]\ncat\n")
    return lambda device: poe.encode_text(["cat"], model=folder, device=device, cache=False)


@pytest.fixture(params=["oenn", "encoder"])
def job(request):
    if request.param == "encoder":
        return request.getfixturevalue("encoder")
    return lambda device: poe.OENN(device=device, random_state=0).fit(ANSWERS)


def test_auto_takes_a_gpu_that_works(gpu, no_warnings):
    assert devices.working_device("auto").type == "cuda"


def test_auto_takes_the_cpu_in_silence_where_there_is_no_gpu(monkeypatch, no_warnings):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    assert devices.working_device("auto").type == "cpu"


@pytest.mark.parametrize(("error", "message"), BROKEN)
def test_a_broken_gpu_is_refused_by_name_and_passed_over_by_auto(
    job, error, message, gpu, monkeypatch
):
    monkeypatch.setattr(devices, "_try_arithmetic", raises(error))
    with pytest.raises(ValueError, match=f"^device must be .*{message}"):
        job("cuda")
    with pytest.warns(UserWarning, match=f"runs on the CPU.*{message}"):
        job("auto")


def test_an_absent_device_is_refused(job, gpu, monkeypatch):
    with pytest.raises(ValueError, match="last CUDA device is 'cuda:0'"):
        job("cuda:1")
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    with pytest.raises(ValueError, match="no CUDA device. Use device='cpu'"):
        job("cuda")
    monkeypatch.setattr(
        devices, "_try_arithmetic", raises(NotImplementedError("Could not run 'aten::empty'"))
    )
    with pytest.raises(ValueError, match="cannot compute on 'mps'.*Use device='auto' or 'cpu'"):
        job("mps")


def test_a_job_too_large_for_the_gpu_is_refused_before_it_starts(job, gpu, monkeypatch):
    monkeypatch.setattr(torch.cuda, "mem_get_info", lambda index: (100, 80 * GB))
    with pytest.raises(
        poe.TooLargeError, match="of GPU memory, and 0.0 GB is free on cuda.*device='cpu'"
    ):
        job("cuda")


@pytest.mark.parametrize(
    ("capability", "precision"), [((7, 5), torch.float32), ((8, 0), torch.bfloat16)]
)
def test_a_gpu_gets_bfloat16_only_if_it_has_the_instructions(
    capability, precision, gpu, monkeypatch
):
    monkeypatch.setattr(torch.cuda, "get_device_capability", lambda device: capability)
    assert devices.quickest_precision(torch.device("cuda")) == precision


@pytest.mark.parametrize("feature", ["avx2", "avx512_f", "avx512_bf16", "amx_bf16"])
def test_a_cpu_gets_bfloat16_only_if_it_has_the_instructions(feature, monkeypatch):
    monkeypatch.setattr(torch.cpu, "get_capabilities", lambda: {feature: True}, raising=False)
    assert (devices.quickest_precision(torch.device("cpu")) == torch.bfloat16) == (
        "bf16" in feature
    )
    monkeypatch.delattr(torch.cpu, "get_capabilities")
    assert devices.quickest_precision(torch.device("cpu")) == torch.float32


def test_torchs_own_cache_counts_as_free(gpu, monkeypatch):
    monkeypatch.setattr(torch.cuda, "memory_reserved", lambda index: 5 * GB)
    monkeypatch.setattr(torch.cuda, "memory_allocated", lambda index: 2 * GB)
    assert devices.free_gpu_memory(torch.device("cuda")) == 11 * GB


def test_the_host_needs_no_room_for_what_the_gpu_holds(gpu, monkeypatch):
    room = NetworkDesign.choose(3).host_bytes(1, on_gpu=True)
    monkeypatch.setattr("poe.support.checks.free_memory", lambda: room)
    monkeypatch.setattr("poe.oenn.training.train", raises(RuntimeError("Training began")))
    with pytest.raises(poe.TooLargeError, match="GB of memory"):
        poe.OENN(device="cpu").fit(ANSWERS)
    with pytest.raises(RuntimeError, match="Training began"):
        poe.OENN(device="cuda").fit(ANSWERS)


@pytest.mark.parametrize("error", OUT_OF_MEMORY)
def test_running_out_of_memory_in_training_names_the_remedy_and_frees_the_tensors(
    error, gpu, monkeypatch
):
    held = []

    def train(*args, **kwargs):
        tensor = torch.ones(1)
        held.append(weakref.ref(tensor))
        raise error

    monkeypatch.setattr("poe.oenn.training.train", train)
    with pytest.raises(
        poe.TooLargeError, match="ran out of memory on cuda. Lower batch_size"
    ) as caught:
        poe.OENN().fit(ANSWERS)
    assert caught.value
    assert held[0]() is None


@pytest.mark.parametrize(
    ("step", "remedy"), [("to", "Use a smaller model"), ("forward", "Lower batch_size")]
)
def test_running_out_of_memory_in_an_encoder_names_the_remedy(step, remedy, encoder, monkeypatch):
    monkeypatch.setattr(f"transformers.BertModel.{step}", raises(OUT_OF_MEMORY[0]))
    with pytest.raises(poe.TooLargeError, match=f"ran out of memory.*{remedy}"):
        encoder("cpu")


def test_an_encoder_runs_deterministic_convolutions_and_puts_the_settings_back(
    encoder, monkeypatch
):
    cudnn = torch.backends.cudnn
    seen = set()
    monkeypatch.setattr(cudnn, "benchmark", True)
    with torch.nn.modules.module.register_module_forward_pre_hook(
        lambda *_: seen.add((cudnn.deterministic, cudnn.benchmark))
    ):
        encoder("cpu")
    assert seen == {(True, False)}
    assert (cudnn.deterministic, cudnn.benchmark) == (False, True)
