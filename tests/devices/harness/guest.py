"""Boots a guest for one script of guest/, and keeps the outcome of each of its steps."""

import os
import re
import shutil
import subprocess
import tempfile
from pathlib import Path

from support.outcome import StrictOutcome

from .outcome import MIB

SCRIPTS = Path(__file__).resolve().parents[1] / "guest"
VM = Path(__file__).resolve().parents[3] / "scripts/vm"
# As in guest/lib.sh.
FIRST, SECOND = "0000:00:10.0", "0000:00:11.0"
NAMESPACE_BYTES = 4 * MIB
STEP = re.compile(
    r"^@@ step (\S+) (\d+)\n(.*?)^@@ stderr\n(.*?)^@@ end$", re.DOTALL | re.MULTILINE
)


class Guest:
    def __init__(self, script, iommu="pt", with_4k_namespace=True, make_image=None):
        self._make_image = make_image
        self._script, self._iommu = script, iommu
        self._4k_size = str(NAMESPACE_BYTES) if with_4k_namespace else ""
        self._steps, self._rest = {}, ""

    def run(self):
        with tempfile.TemporaryDirectory() as folder:
            image = Path(folder, "image")
            if self._make_image:
                self._make_image(image)
            self._boot(str(image) if self._make_image else "")

    def _boot(self, image):
        env = os.environ | {
            "VM_IMAGE": image,
            "VM_PROGRAMS": f"{os.environ['FEEDBENCH']} {shutil.which('dmsetup')}",
            "VM_FILES": str(SCRIPTS),
            "VM_SIZE": str(NAMESPACE_BYTES),
            "VM_4K_SIZE": self._4k_size,
            "VM_IOMMU": self._iommu,
            "VM_TIMEOUT": "600",
        }
        ended = subprocess.run(
            [VM, "nvme", SCRIPTS / self._script],
            env=env,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            errors="replace",
            check=False,
        )
        self._steps = {
            name: StrictOutcome(int(code), stdout, stderr)
            for name, code, stdout, stderr in STEP.findall(ended.stdout)
        }
        self._rest = f"exit {ended.returncode}: {STEP.sub('', ended.stdout).strip()}"

    def __getitem__(self, name):
        """A script that broke off still answers for the steps before."""
        if name not in self._steps:
            raise LookupError(f"the guest never came to {name}; {self._rest}")
        return self._steps[name]
