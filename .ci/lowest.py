"""Print the lowest version that pyproject.toml allows of each core dependency, for pip."""

import re
import tomllib
from pathlib import Path

project = tomllib.loads(Path("pyproject.toml").read_text())["project"]
for requirement in project["dependencies"] + project["optional-dependencies"]["parquet"]:
    print(re.sub(r">=([^,]+).*", r"==\1", requirement))
