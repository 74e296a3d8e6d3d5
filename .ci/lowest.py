"""Print the lowest version that pyproject.toml allows of each core or reader's dependency."""

import re
import tomllib
from pathlib import Path

project = tomllib.loads(Path("pyproject.toml").read_text())["project"]
extras = project["optional-dependencies"]
for requirement in project["dependencies"] + extras["parquet"] + extras["excel"]:
    print(re.sub(r">=([^,]+).*", r"==\1", requirement))
