"""Runs the manual's Fashion-MNIST example, and checks the accuracy that it promises."""

import re
import subprocess
import sys
from pathlib import Path

subprocess.run(["test/install-packages", "dataset-fashion-mnist"], check=True)
page = Path("docs/fit.md").read_text(encoding="utf-8")
(example,) = re.findall(r"```sql-sketch\n(.*?)```", page, re.DOTALL)
output = subprocess.run(
    ["psql", "-XqAt", "-v", "ON_ERROR_STOP=1"],
    input=f"BEGIN;\nCREATE EXTENSION IF NOT EXISTS tgraph;\n{example}ROLLBACK;\n",
    stdout=subprocess.PIPE,
    text=True,
    check=True,
).stdout
accuracy = float(output.split()[-1])
print(f"Fashion-MNIST: {accuracy:.2%} of the test set")
sys.exit(accuracy < 0.9)
