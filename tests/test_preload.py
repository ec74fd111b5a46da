"""The libraries that treadle loads into programs fit any C library that a program may have."""

import platform
import re
import shutil
import subprocess

import pytest
from support import BUILD, PROGRAMS, PYTHON, compiled, record, treadle

# Each import exists in glibc 2.17 and in musl, and means the same in every version of it.
IMPORTS = {
    "probe": """__errno_location clock_gettime dl_iterate_phdr dlerror dlsym ftruncate getenv getpid
        getrlimit madvise mmap mprotect pthread_mutex_lock pthread_mutex_trylock
        pthread_mutex_unlock pthread_self sched_getcpu socket syscall""",
    "bind": """__errno_location clock_gettime dl_iterate_phdr dlerror dlsym fnmatch getenv getpid
        kill pthread_mutex_lock pthread_mutex_unlock
        pthread_getcpuclockid pthread_key_create pthread_setspecific readlink shmat shmdt
        syscall""",
}
# The compiler adds and removes calls to these as it sees fit.
STRINGS = """memchr memcmp memcpy memmove memset stpcpy strchr strcmp strcpy strlen strncmp strncpy
    strnlen"""
EXPORTS = {
    "probe": """__asan_default_options dlclose pthread_cond_init pthread_cond_signal
        pthread_cond_timedwait pthread_cond_wait pthread_create treadle_attach sched_yield
        treadle_attachment sem_open sem_post sem_timedwait sem_wait read readv pread recv
        recvfrom recvmsg write writev pwrite send sendto sendmsg sendfile fsync fdatasync flock
        connect accept accept4 poll ppoll select pselect epoll_wait epoll_pwait nanosleep
        clock_nanosleep usleep sleep pause sigwait sigwaitinfo sigtimedwait fork system wait waitpid
        wait4 waitid getaddrinfo getnameinfo gethostbyname_r gethostbyaddr_r
        treadle_probe_mark""",
    "bind": """__asan_default_options execl execle execlp execv execve execvp execvpe fexecve popen
        posix_spawn posix_spawnp prctl pthread_create pthread_setname_np system thrd_create
        pthread_getaffinity_np pthread_setaffinity_np sched_getaffinity sched_setaffinity
        treadle_busy_threads""",
}
GLIBC_EXPORTS = "sem_clockwait pread64 pwrite64 sendfile64 __read_chk __recv_chk __poll_chk"


@pytest.fixture(params=["probe", "probe-musl", "bind", "bind-musl"])
def preloaded(request):
    (path,) = BUILD.glob(f"src/preload/**/libtreadle-{request.param}.so")
    return request.param.removesuffix("-musl"), path


def symbols(path, kinds):
    listing = subprocess.check_output(["nm", "-D", "--format=posix", path], text=True)
    lines = map(str.split, listing.splitlines())
    return {name.partition("@")[0] for name, kind, *_ in lines if kind in kinds}


def test_imports_and_exports_are_the_agreed_ones(preloaded):
    name, path = preloaded
    assert symbols(path, "U") - set(STRINGS.split()) == set(IMPORTS[name].split())
    more = {"libtreadle-probe.so": GLIBC_EXPORTS, "libtreadle-bind-musl.so": "sysconf"}.get(
        path.name, ""
    )
    assert symbols(path, "TDBRWVi") == {*EXPORTS[name].split(), *more.split()}


def test_no_version_or_library_is_needed_that_an_old_system_lacks(preloaded):
    dynamic = subprocess.check_output(["readelf", "-dV", preloaded[1]], text=True)
    assert not re.findall(r"VERNEED|RELR", dynamic)
    assert set(re.findall(r"NEEDED.*\[(.*)\]", dynamic)) <= {"libdl.so.2", "libpthread.so.0"}


@pytest.mark.skipif(not shutil.which("musl-gcc"), reason="musl-tools is not installed")
def test_a_musl_program_gets_the_musl_libraries():
    source = PROGRAMS / "cpu_server.c"
    subprocess.run(["musl-gcc", "-D_GNU_SOURCE", "-O1", source, "-o", "server"], check=True)
    result = record("./server", "2", "20", "maps", options=["--bind", "ns", "--wrap"])

    assert "libtreadle-probe-musl.so" in result["stdout"]
    assert "libtreadle-bind-musl.so" in result["stdout"]
    workers = [each for each in result["threads"] if each["name"].startswith("worker-")]
    assert [each["affinity"].isdigit() for each in workers] == [True, True]
    assert treadle("run", "--gil", "fair", "--", "./server", "2", "1").stderr == ""


@pytest.mark.skipif(platform.machine() != "x86_64", reason="this kernel has no such binaries")
def test_a_binary_keeps_the_old_condition_variables_that_it_was_linked_against():
    assert record(compiled("old_condvars"), timeout=30)["stdout"] == "unharmed\n"
    # With no version named, the loader gives the oldest.
    library = compiled("old_condvars", "-DUNVERSIONED", "-shared", "-fPIC", "-nostdlib")
    call = f"import ctypes; ctypes.CDLL('{library}').main()"
    assert record(*PYTHON, "-c", call, timeout=30)["stdout"] == "unharmed\n"
