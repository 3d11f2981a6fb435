import ctypes
import shutil
import subprocess
import sysconfig

import numpy as np
import pytest

from kerncheck.backends.cpu import Kernel, backend, output
from kerncheck.backends.cpu.compiler import FLAGS, run_compiler
from kerncheck.backends.cpu.functions import LoadedFunction
from kerncheck.backends.device.layout import GUARD_BYTES
from kerncheck.backends.device.memory import HostMemory, MemoryPool, aligned_bytes, stock_of
from kerncheck.backends.device.source import staged
from kerncheck.backends.operators.scale import cpu
from kerncheck.framework import validate
from kerncheck.framework.declare.collect import collect
from kerncheck.framework.declare.selection import Selection
from kerncheck.framework.execute.case import execute
from kerncheck.framework.model.settings import Settings

X = np.arange(8, dtype=np.float32)
CROSS_COMPILER = "aarch64-linux-gnu-gcc"


@pytest.mark.parametrize(
    ("loop", "message"),
    [
        ("for (int i = 0; i < n - 1; i++) y[i] = x[i];", "1 of them were never written"),
        ("for (int i = 0; i <= n; i++) y[i] = x[i];", "wrote past the end of `y`"),
        ("for (int i = 0; i < n; i++) y[i] = x[i]++;", "changed its input `x`"),
    ],
)
def test_memory_faults_are_caught(loop, message):
    y = output(8, np.float32)
    with pytest.raises(AssertionError, match=message):
        Kernel.from_source(f"void k(float *x, float *y, int n) {{ {loop} }}", "k")(X, y, 8)
        validate(y, X)


def test_threads_split_the_work(project):
    backend.require_device()
    project.write("void k(int *y, long begin, long end) { for (long i = begin; i < end; i++) y[i] = begin; }", "k.c")
    body = """
        from kerncheck.backends.cpu import Kernel, output
        y = output(7, np.int32)
        Kernel("k.c", "k")(y, global_size=7)
        validate(y, np.int32([0, 0, 2, 2, 4, 4, 4]))
    """
    assert [project.body(body, threads=count).status for count in (1, 3)] == ["FAILED", "SUCCESS"]


@pytest.mark.slow
def test_concurrent_runs_share_an_empty_cache(project):
    backend.require_device()
    env = {"KERNCHECK_CACHE": str(project.folder / "cache")}
    command = ["kerncheck", "run", "--filter=NEON/Scale/Integer/U8", "--threads=3", "--require-backend=cpu"]
    runs = [project.start([*command, f"--results={number}.jsonl"], env) for number in range(3)]
    for run in runs:
        assert "(120 passed" in run.communicate()[0]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "suite", "hidden"),
    [
        ("cpu", "NEON/Scale/Float", {"CC": "", "PATH": sysconfig.get_path("scripts")}),
        ("gles", "GC/.*Float", {"__EGL_VENDOR_LIBRARY_DIRS": "."}),  # a folder with no driver in it
    ],
)
def test_a_missing_backend_skips_unless_it_is_required(project, name, suite, hidden):
    run = project.cli("run", f"--filter={suite}|Negative$", env=hidden)
    assert run.returncode == 0
    (skipped,) = [line for line in run.stdout.splitlines() if line.startswith("SKIPPED")]
    assert "apt install" in skipped
    assert project.cli("run", f"--require-backend={name}", env=hidden).returncode == 2


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "variable", "value"),
    [
        ("cpu", "CC", "no-such-compiler -O1"),
        ("cpu", "CC", "'cc"),
        ("gles", "__EGL_VENDOR_LIBRARY_FILENAMES", "absent.json"),
        ("gles", "__EGL_VENDOR_LIBRARY_DIRS", "absent"),
        ("opencl", "OCL_ICD_FILENAMES", "libabsent.so"),
        ("opencl", "OCL_ICD_VENDORS", "absent.icd"),
    ],
)
def test_a_tool_that_is_named_and_missing_is_a_broken_device(project, name, variable, value):
    project.write(f"""
        from kerncheck.backends.{name} import backend
        from kerncheck.backends.opencl import environment
        environment._register_intel_runtime = lambda: None
        test_case("Needs")(lambda: backend.require_device())
        test_case("Other")(lambda: expect(True))
    """)
    run = project.cli("run", "suite.py", env={"OCL_ICD_VENDORS": ".", "OCL_ICD_FILENAMES": "", variable: value})
    assert run.returncode == 2
    assert f"{value} is listed, but fails" in run.stdout
    assert variable in run.stdout


def cross_compile(folder, text, *options):
    (folder / "kernel.c").write_text(text)
    return run_compiler([CROSS_COMPILER, *FLAGS], folder / "kernel.c", *options)


class Emulated:
    """Stands in for a function in a shared library: builds it for AArch64, and calls it under qemu."""

    def __init__(self, folder, text, name, buffers):
        self.folder, self.text, self.name, self.buffers = folder, text, name, buffers
        self.program = None

    def __call__(self, *arguments):
        images = [self.memory_at(each.value) if isinstance(each, ctypes.c_void_p) else None for each in arguments]
        blobs = [bytes(argument) if image is None else image for argument, image in zip(arguments, images, strict=True)]
        self.program = self.program or self.build(arguments, images)
        sent = b"".join(np.int64(len(blob)).tobytes() + bytes(blob) for blob in blobs)
        received = subprocess.run(["qemu-aarch64", self.program], input=sent, capture_output=True, check=True).stdout
        for blob, image in zip(blobs, images, strict=True):
            if image is not None:
                image[:] = np.frombuffer(received[: len(blob)], np.uint8)
            received = received[len(blob) :]

    def memory_at(self, address):
        """From the nearest part of the guard band on."""
        host = next(host for host in self.buffers if 0 <= address - host.ctypes.data < host.size)
        return host[address - host.ctypes.data - GUARD_BYTES :]

    def build(self, arguments, images):
        passed = [
            f"*({type(argument).__name__[2:]} *)data[{i}]" if image is None else f"(void *)(data[{i}] + {GUARD_BYTES})"
            for i, (argument, image) in enumerate(zip(arguments, images, strict=True))
        ]
        main = f"""
            #include <stdio.h>
            #include <stdlib.h>
            int main(void) {{
                char *data[{len(passed)}]; long size[{len(passed)}];
                for (int i = 0; i < {len(passed)}; i++)
                    fread(size + i, 8, 1, stdin), fread(data[i] = malloc(size[i]), 1, size[i], stdin);
                {self.name}({", ".join(passed)});
                for (int i = 0; i < {len(passed)}; i++) fwrite(data[i], 1, size[i], stdout);
            }}"""
        program = self.folder / f"{self.name}-{hash(self.text)}"
        # Leaving the other functions out makes the build several times quicker.
        cross_compile(self.folder, self.text + main, "-fwhole-program", "-static", "-o", program, "-lm")
        return program


@pytest.mark.slow
def test_the_kernels_give_the_same_results_on_aarch64(needs, tmp_path, monkeypatch):
    needs(shutil.which(CROSS_COMPILER) and shutil.which("qemu-aarch64"), "gcc-aarch64-linux-gnu and qemu-user")
    backend.require_device()
    buffers, texts, build_here = [], set(), backend.build

    def allocate(size):
        memory = HostMemory(aligned_bytes(size))
        buffers.append(memory.host)
        return memory

    def build(source, name, options):
        with staged(source, tells_what_it_read=True) as (text, _):
            texts.add(text)
        return LoadedFunction(build_here(source, name, options).signature, Emulated(tmp_path, text, name, buffers))

    monkeypatch.setattr(backend, "allocate", allocate)
    monkeypatch.setattr(stock_of(backend), "plain", MemoryPool())
    monkeypatch.setattr(backend, "build", build)
    for kernel in cpu._KERNELS.values():
        monkeypatch.setattr(kernel._builder, "_builds", {})
    catalog = collect([])
    ids = Selection(filter="NEON/Scale/Edges/(Types|HardValues|Area)").ids(catalog)
    results = [execute(catalog.case(case_id), Settings(stress=False)) for case_id in ids]
    assert len(results) > 100
    assert [(result.name, result.failures) for result in results if result.status != "SUCCESS"] == []
    assert len(texts) == 6
    assert "fmul\tv" in cross_compile(tmp_path, texts.pop(), "-S", "-o", "-")  # NEON's vector multiply


@pytest.mark.slow
def test_the_sanitizer_lets_a_kernel_compute_with_unset_lanes_that_it_drops(project):
    project.write("""
        from kerncheck.backends.cpu import Kernel, output
        kernel = Kernel.from_source('''typedef int V __attribute__((vector_size(16)));
        void f(const int *x, int *y, int factor, int kept) {
            V v;
            for (int i = 0; i < 3; i++) v[i] = x[i];
            v *= factor;
            for (int i = 0; i < 3; i++) y[i] = v[i + kept - 3];
        }''', "f")

        @test_case("Lanes", dataset=make("Row", [(1000, 3), (2**30, 3), (1000, 4)]))
        def _(row):
            x, y = np.int32([0, 0, 2]), output(3, np.int32)
            kernel(x, y, *row)
            validate(y, x * row[0] if row[1] == 3 else np.int32([0, 2000, 0]))
    """)
    run = project.cli("run", "suite.py", "--sanitize")
    assert list(project.statuses().values()) == ["SUCCESS", "FAILED", "FAILED"], run.stdout
    assert "signed integer overflow" in str(project.stored()[1][1])
