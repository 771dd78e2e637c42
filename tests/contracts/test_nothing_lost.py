"""A full disk, Ctrl+C and a crash, on the real command."""

import os
import resource
import signal
import subprocess
import sys

import pytest

import graphscope as gs
from support import DATA, command

WRITERS = [
    "dump --dot -o out",
    "dump --onnx -o out",
    "diff --json -o out",
    "record -o out",
    "record -o out.gz",
    "run --output conv1 -o out",
]


def contents(folder):
    return {path.name: path.is_file() and path.read_bytes() for path in folder.iterdir()}


@pytest.mark.parametrize("existing", [False, True])
@pytest.mark.parametrize("words", WRITERS)
def test_a_write_that_fails_says_so_and_changes_nothing(words, existing, cli, tmp_path):
    if existing:
        (tmp_path / words.split()[-1]).write_text("what was here")
    cli("run", "sample:inception")  # Python writes its caches now
    before, usual = contents(tmp_path), resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (1500, usual[1]))
    try:
        result = cli(*words.split(), "sample:inception")
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, usual)
    assert result.code == 2 and "cannot write it (file too large)" in result.err
    assert contents(tmp_path) == before


def test_a_full_disk_is_named(cli):
    result = cli("dump", "--dot", "-o", "/dev/full")
    assert result.code == 2 and "/dev/full: cannot write it (no space left" in result.err


@pytest.mark.parametrize("victim", ["npu.toml", "rules.py", "link"])
def test_no_output_replaces_a_profile_a_plugin_or_the_model_by_another_name(victim, cli, tmp_path):
    (tmp_path / "npu.toml").write_text('name = "mine"\n[ops]\nRelu = {}\n')
    (tmp_path / "rules.py").write_text("import graphscope as gs\nplugin = gs.Plugin(api=1)\n")
    gs.save(gs.load("sample:diamond"), "m.onnx")
    (tmp_path / "link").symlink_to("m.onnx")
    before = contents(tmp_path)
    for verb in ("dump", "diff", "record", "run"):
        result = cli(verb, "m.onnx", "--backend", "npu.toml", "--plugin", "rules.py", "-o", victim)
        assert result.code == 2 and "one of the inputs" in result.err
    assert contents(tmp_path) == before


def test_a_replaced_file_keeps_its_permissions(cli, tmp_path):
    (tmp_path / "out").touch(0o600)
    assert cli("dump", "-o", "out").code == 0
    assert (tmp_path / "out").stat().st_mode & 0o777 == 0o600


STUCK = {
    "in Python": "time.sleep(600)",
    "in a library that ignores signals": "hashlib.pbkdf2_hmac('sha512', b'', b'', 2**31 - 1)",
}


@pytest.mark.parametrize(
    ("where", "number"),
    [("in Python", signal.SIGHUP), ("in a library that ignores signals", signal.SIGINT)],
)
def test_a_signal_ends_it_and_the_old_output_stays(where, number, tmp_path):
    (tmp_path / "stuck.py").write_text(
        "import graphscope as gs, hashlib, time\n"
        "@gs.graph_pass('stuck', stage='prepare')\n"
        f"def stuck(ed): print('here', flush=True); {STUCK[where]}\n"
        "plugin = gs.Plugin(api=1, passes=[stuck])\n"
    )
    (tmp_path / "t").write_text("what was here")
    before = contents(tmp_path)
    argv = [sys.executable, "-m", "graphscope", "record", "sample:diamond", "-o", "t"]
    with subprocess.Popen(
        [*argv, "--plugin", "stuck.py"],
        cwd=tmp_path,
        stderr=subprocess.PIPE,
        preexec_fn=lambda: signal.signal(number, signal.SIG_DFL),
    ) as child:
        try:
            assert child.stderr.readline() == b"here\n"
            with pytest.raises(subprocess.TimeoutExpired):
                child.wait(0.3)  # so that it is well inside the call
            child.send_signal(number)
            assert child.wait(60) == 130 and b"Traceback" not in child.stderr.read()
        finally:
            child.kill()
    assert contents(tmp_path) == before


def write_backend(folder, body):
    (folder / "native.py").write_text(
        "import graphscope as gs, ctypes, os, sys, time\n"
        f"def run(feeds): print(os.getpid(), file=sys.stderr, flush=True); {body}\n"
        "backend = gs.Backend(name='native', check=lambda *_: None, build=lambda _: run)\n"
        "plugin = gs.Plugin(api=1, backends=[backend])\n"
    )
    gs.save(gs.load("sample:diamond"), folder / "m.onnx")
    return ["m.onnx", "--plugin", "native.py", "--backend", "native"]


@pytest.mark.parametrize(
    ("verb", "body", "cause"),
    [
        ("run", "ctypes.string_at(0)", "crashed on it (SIGSEGV)"),
        ("verify", "os.kill(os.getpid(), 9)", "memory runs out"),
    ],
)
def test_a_crash_in_native_code_is_a_sentence(verb, body, cause, tmp_path):
    result = command(verb, *write_backend(tmp_path, body), cwd=tmp_path)
    last = result.err.splitlines()[-1]
    assert result.code == 2 and last.startswith("graphscope: m.onnx: ") and cause in last


@pytest.mark.parametrize(
    ("send", "number", "code"),
    [(os.killpg, signal.SIGINT, 130), (os.kill, signal.SIGTERM, 130), (os.kill, 9, -9)],
)
def test_the_process_that_runs_a_model_ends_with_the_command(send, number, code, tmp_path):
    argv = [sys.executable, "-m", "graphscope", "run", *write_backend(tmp_path, "time.sleep(90)")]
    with subprocess.Popen(
        argv,
        cwd=tmp_path,
        stderr=subprocess.PIPE,
        start_new_session=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as parent:
        assert int(next(line for line in parent.stderr if line.strip().isdigit())) != parent.pid
        send(parent.pid, number)
        rest = parent.communicate(timeout=60)[1]  # which waits for all who hold the pipe
    assert parent.returncode == code and not rest


def test_a_pipe_as_the_source_is_refused_and_not_waited_for(cli, tmp_path):
    os.mkfifo(tmp_path / "pipe")
    for source in ("pipe", "/dev/zero"):
        assert f"{source}: this is a pipe or a device" in cli("log", source).err


@pytest.mark.parametrize(
    "words", [["--help"], ["dump", DATA / "version-1.gstrace"], ["why", DATA / "version-1.gstrace"]]
)
def test_help_and_a_trace_import_no_runtime(words):
    result = command(*words, env={"PYTHONPROFILEIMPORTTIME": "1"})
    imported = {line.rpartition("|")[2].strip() for line in result.err.splitlines()}
    assert result.code == 0 and "typer" in imported
    assert not imported & {"onnx", "onnxruntime", "openvino", "pyopencl", "cv2", "textual"}
