"""Simulates the sources that the stand-in Vivado put in a .bit file, between ideal DMA engines."""

import io
import os
import re
import subprocess
import tarfile
from pathlib import Path

_BENCH = """
module bench;
    reg aclk = 0, aresetn = 0;
    reg [31:0] frames = 0;
    integer cycle, quiet, index, count, status;
    reg [1023:0] word;
    %(ports)s
    accel_shell shell (.*);
    task tick; begin #1 aclk = 1; #1 aclk = 0; end endtask
    initial begin
        repeat (20) tick;
        aresetn = 1;
        while ($fscanf(32'h8000_0000, "%%d %%d", frames, count) == 2) begin
            repeat (count) begin
                status = $fscanf(32'h8000_0000, "%%d %%h", index, word);
                %(queue)s
            end
            cycle = 0;
            for (quiet = 0; quiet < %(quiet)s; quiet++) begin tick; cycle++; end
            %(drained)s
            $display("end");
            $fflush;
        end
    end
endmodule
"""
_SENDER = """
    reg [%(top)s:0] queue%(i)s[0:65535];
    integer head%(i)s = 0, tail%(i)s = 0;
    wire s_axis%(i)s_tready;
    wire s_axis%(i)s_tvalid = head%(i)s < tail%(i)s;
    wire [%(top)s:0] s_axis%(i)s_tdata = queue%(i)s[head%(i)s];
    always @(posedge aclk) if (s_axis%(i)s_tvalid && s_axis%(i)s_tready) begin
        head%(i)s <= head%(i)s + 1;
        quiet = 0;
    end
"""
_RECEIVER = """
    wire [%(top)s:0] m_axis%(i)s_tdata;
    wire [%(top)s / 8:0] m_axis%(i)s_tkeep;
    wire m_axis%(i)s_tlast, m_axis%(i)s_tvalid;
    wire m_axis%(i)s_tready = 1;
    always @(posedge aclk) if (aresetn && m_axis%(i)s_tvalid) begin
        if (&m_axis%(i)s_tkeep) $display("beat %(i)s %%h %%0d %%0d", m_axis%(i)s_tdata, m_axis%(i)s_tlast, cycle);
        quiet = 0;
    end
"""


class Fabric:
    def __init__(self, bit):
        folder, data = bit.parent / "sources", bit.read_bytes()
        with tarfile.open(fileobj=io.BytesIO(data[data.index(b"12:00:00\0e") + 14 :])) as archive:
            archive.extractall(folder, filter="data")
        ports = re.findall(r"\[(\d+):0\] ([sm])_axis(\d+)_tdata,", (folder / "accel_shell.v").read_text())
        senders = [index for _, side, index in ports if side == "s"]
        parts = {
            "ports": "".join((_SENDER if side == "s" else _RECEIVER) % {"top": top, "i": i} for top, side, i in ports),
            "queue": "".join(f"if (index == {i}) begin queue{i}[tail{i}] = word; tail{i}++; end\n" for i in senders),
            "drained": "".join(f'$display("drained {i} %0d", head{i} == tail{i});\n' for i in senders),
            "quiet": os.environ.get("STANDIN_QUIET_CYCLES", 100),
        }
        (folder / "bench.sv").write_text(_BENCH % parts)
        iverilog, sources = Path(os.environ["STANDIN_ICARUS"]), (folder / "sources.txt").read_text().splitlines()
        command = [iverilog, "-g2012", "-s", "bench", "-o", "bench", *sources, "bench.sv"]
        compiled = subprocess.run(command, cwd=folder, capture_output=True, text=True)
        assert compiled.returncode == 0, compiled.stderr
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL, "text": True}
        self.simulator = subprocess.Popen([iverilog.with_name("vvp"), "-n", "bench"], cwd=folder, **pipes)
        self.frames, self.waiting, self.drained = 0, [], {}

    def send(self, index, words):
        self.waiting += [f"{index} {word[::-1].tobytes().hex()}\n" for word in words]

    def run(self):
        """Until the design falls quiet. Returns the channel, word, tlast and cycle of each beat that came out."""
        beats = []
        if self.waiting:
            self.simulator.stdin.write(f"{self.frames} {len(self.waiting)}\n{''.join(self.waiting)}")
            self.simulator.stdin.flush()
            self.waiting = []
            while (words := self.simulator.stdout.readline().split()) != ["end"]:
                if words[0] == "beat":
                    beats.append((int(words[1]), int(words[2], 16), words[3] == "1", int(words[4])))
                elif words[0] == "drained":
                    self.drained[int(words[1])] = words[2] == "1"
        return beats
