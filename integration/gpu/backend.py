"""The stage "build": ggml's CUDA backend for this card, in a copy of the runtime."""

import re
import shutil
import sys
from pathlib import Path

from harness import BUNDLE, LIBRARIES, Failure, Machine, Stage, Word

# Most of the compiler's time goes to templates. The models here need these types and heads of 128.
INSTANCE = re.compile(r"DECL_(MMQ|FATTN_MMA_F16|FATTN_TILE)_CASE")
NEEDED = re.compile(r"\((GGML_TYPE_(Q4_0|Q8_0|Q4_K|Q6_K)\)|128, 128\b)")
LEFT_OUT = re.compile(
    r"_Z\w*(?:mul_mat_q_case|flash_attn_ext_(?:mma_f16|tile)_case)\w*"
)

OPTIONS = (
    "-DCMAKE_BUILD_TYPE=Release",
    "-DCMAKE_CUDA_ARCHITECTURES=native",
    "-DBUILD_SHARED_LIBS=ON",
    "-DGGML_BACKEND_DL=ON",
    "-DGGML_CPU=OFF",
    "-DGGML_CUDA=ON",
    "-DGGML_CUDA_GRAPHS=ON",  # llama.cpp's default, and not ggml's
    "-DGGML_CUDA_FA_QUANTS=f16-f16",
    "-DGGML_CUDA_NCCL=OFF",
    "-DGGML_BUILD_TESTS=OFF",
    "-DGGML_BUILD_EXAMPLES=OFF",
)


def build(s: Stage) -> None:
    compile_backend = build_stand_ins if s.machine.rehearsal else build_cuda
    if s.check("source", lambda: prepare(s.machine)) and s.check(
        "backend", lambda: compile_backend(s)
    ):
        s.check("device", lambda: find_device(s))


def prepare(m: Machine) -> str:
    for folder in ("runtime", "ggml"):
        shutil.rmtree(m.work / folder, ignore_errors=True)
        shutil.copytree(BUNDLE / folder, m.work / folder, symlinks=True)
    kept = total = 0
    for path in (m.work / "ggml/src/ggml-cuda/template-instances").glob("*.cu"):
        lines = path.read_text().splitlines(keepends=True)
        if instances := [line for line in lines if INSTANCE.match(line)]:
            spare = [line for line in instances if not NEEDED.search(line)]
            rest = [line for line in lines if line not in spare]
            path.write_text("".join(rest) if spare != instances else "")
            kept, total = kept + len(instances) - len(spare), total + len(instances)
    if kept == 0:
        raise Failure("ggml's template instances are not where they were")
    return f"{kept} of {total} template instances are kept"


def build_cuda(s: Stage) -> str:
    m, out = s.machine, s.machine.work / "ggml-build"
    backend, stubs = out / "bin/libggml-cuda.so", m.work / "left-out.c"
    cublas = cublas_options()

    def make(linked: Word) -> None:
        options = (*OPTIONS, *cublas, f"-DCMAKE_MODULE_LINKER_FLAGS={linked}")
        s.run("cmake", "-G", "Ninja", "-S", m.work / "ggml", "-B", out, *options)
        s.run("ninja", "-C", out, "ggml-cuda")

    # The backend loads only if every name is defined, so it is linked again with those left out.
    make("")
    missing = LEFT_OUT.findall(s.run("nm", "-D", "--undefined-only", backend)[0])
    stubs.write_text(
        "void ggml_abort(const char *, int, const char *, ...);\n"
        + "".join(
            f'void {name}(void) {{ ggml_abort("", 0, "this build lacks {name}"); }}\n'
            for name in missing
        )
    )
    s.run("cc", "-fPIC", "-c", stubs, "-o", stubs.with_suffix(".o"))
    make(stubs.with_suffix(".o"))
    shutil.copy(backend, m.runtime / LIBRARIES)

    cache = (out / "CMakeCache.txt").read_text()
    used = re.findall(r"^CUDA_(?:cudart|cublas)_LIBRARY:\w+=(.*)/", cache, re.MULTILINE)
    m.library_list("ggml").write_text("\n".join(used))
    return f"{backend.stat().st_size >> 20} MB"


def cublas_options() -> list[str]:
    """A toolkit may be only the compiler. PyTorch's packages then have cuBLAS."""
    nvcc = shutil.which("nvcc")
    if not nvcc:
        raise Failure("nvcc is not on PATH")
    toolkit = Path(nvcc).resolve().parent.parent
    if [
        *toolkit.glob("include/cublas_v2.h"),
        *toolkit.glob("targets/*/include/cublas_v2.h"),
    ]:
        return []
    for packages in sys.path:
        for library in Path(packages).glob("nvidia/*/lib/libcublas.so.*"):
            return [
                f"-DCUDA_cublas_LIBRARY={library}",
                f"-DCUDA_cublasLt_LIBRARY={str(library).replace('cublas.so', 'cublasLt.so')}",
                f"-DCMAKE_CUDA_FLAGS=-Xcompiler=-idirafter{library.parent.parent}/include",
            ]
    return []


def build_stand_ins(s: Stage) -> str:
    m, sources = s.machine, BUNDLE / "stand-ins/plugins"
    libraries, driver = m.runtime / LIBRARIES, m.work / "driver"
    driver.mkdir(exist_ok=True)
    s.run(sources / "ggml/internal/testmodel/testdata/build-gpu.sh", libraries, driver)
    shutil.move(driver / "libggml-cuda.so", libraries / "libggml-cuda.so")
    m.library_list("ggml").write_text(str(driver))
    emulator, _ = s.run(sources / "exl/internal/cuda/emulator/build.sh")
    m.library_list("exl").write_text(emulator)
    m.emulator_settings.write_text("devices 2")
    return "stand-ins for ggml's backend and for the driver"


def llama_server(m: Machine) -> list[Word]:
    """The runtime's loader ignores LD_LIBRARY_PATH, so it is given the folders."""
    own = m.runtime / LIBRARIES
    folders = f"{own}:{own}/llama:{m.environment('ggml')['LD_LIBRARY_PATH']}"
    loader = own / "ld-linux-x86-64.so.2"
    return [loader, "--library-path", folders, m.runtime / "usr/bin/llama-server"]


def find_device(s: Stage) -> str:
    listed = "".join(s.run(*llama_server(s.machine), "--list-devices"))
    wanted = s.machine.card or "test device"
    if f"CUDA0: {wanted} (" not in listed:
        # ggml keeps quiet about a backend that does not load.
        backend = s.machine.runtime / LIBRARIES / "libggml-cuda.so"
        s.run(*llama_server(s.machine)[:-1], "--list", backend)
        raise Failure(f"llama-server does not find {wanted}")
    return f"llama-server finds {wanted}"
