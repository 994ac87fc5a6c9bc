"""`lognormal-uq serve`, with the real client on loopback."""

import re
import signal
import subprocess
import sys

import umbridge
from numpy.testing import assert_array_equal

import lognormal_uq as lq

# A shell's background jobs inherit an ignored Ctrl-C.
COMMAND = (
    "import signal, sys; from lognormal_uq.cli import main; "
    "signal.signal(signal.SIGINT, signal.default_int_handler); sys.exit(main())"
)


def test_the_command_serves_on_loopback_until_ctrl_c(run):
    line = [sys.executable, "-c", COMMAND, "serve", "site.toml", "--port", "0"]
    with subprocess.Popen(line, stdout=subprocess.PIPE, text=True) as server:
        try:
            url, port = re.search(r"(http://127\.0\.0\.1:(\d+))", server.stdout.readline()).groups()
            y = [0.5, -1.0, 0.0, 2.0]
            values = umbridge.HTTPModel(url, "forward")([y])
            assert_array_equal(values, [lq.read_study("site.toml").model(y)])
            assert "in use" in run(f"serve site.toml --port {port}", 1)
            server.send_signal(signal.SIGINT)
            assert server.wait(60) == 130
        finally:
            server.kill()
