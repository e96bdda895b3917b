from pathlib import Path

import pytest

import kernelsweep
from kernelsweep import devices
from kernelsweep.libraries.base import LibrarySpec
from kernelsweep.selection.table_file import LibraryTable, TableFile
from kernelsweep.tuner.discovery import identify


@pytest.mark.gpu
def test_a_linear_layer_on_pytorchs_tensors_and_stream():
    torch = pytest.importorskip("torch")
    device = devices.discover("cuda")[0]
    found = identify(device, LibrarySpec("cublaslt", "cublaslt"))
    library = LibraryTable(spec=found.spec, identity=found.identity, entries=[])
    file = TableFile(run="r", device_kind="cuda", device_model=device.model, libraries=[library])
    Path("table.json").write_text(file.text())
    key = "gemm 256x24x64 TN bf16 bias=true activation=relu"

    with kernelsweep.load_table("table.json") as table, torch.cuda.stream(torch.cuda.Stream()):
        weight, x, bias, y = (
            torch.randint(-1, 2, shape, device="cuda").bfloat16()
            for shape in ((256, 64), (24, 64), (256,), (24, 256))
        )
        stream = torch.cuda.current_stream().cuda_stream
        table.launch(key, a=weight, b=x, d=y, bias=bias, stream=stream)
        assert torch.equal(y.float(), torch.relu(x.float() @ weight.float().T + bias))
        with pytest.raises(kernelsweep.TableError, match="buffer b is on the host"):
            table.launch(key, a=weight, b=x.cpu(), d=y, bias=bias)
