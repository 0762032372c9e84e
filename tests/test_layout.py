"""The shape of the source tree."""

import ast
import re
from collections import defaultdict
from pathlib import Path

import riata as ri

SOURCE = Path(ri.__file__).parent
FILES = sorted(SOURCE.rglob("*.py"))
CVXPY_INTERNALS = re.compile(
    r"^\s*(from|import) cvxpy\.(atoms|expressions|lin_ops|problems|reductions|utilities)"
    r"|\.(get_problem_data|unpack_results|solve_via_data|tree_copy|var_id_to_col)\b",
    re.MULTILINE,
)


def test_no_two_classes_share_a_name():
    homes = defaultdict(list)
    for file in FILES:
        for node in ast.walk(ast.parse(file.read_text())):
            if isinstance(node, ast.ClassDef):
                homes[node.name.lstrip("_")].append(str(file.relative_to(SOURCE)))
    assert len(homes) > 100
    assert not {name: files for name, files in homes.items() if len(files) > 1}


def test_there_are_at_most_16_top_level_parts():
    parts = {file.relative_to(SOURCE).parts[0] for file in FILES}
    assert len(parts) <= 16, sorted(parts)


def test_the_internals_of_cvxpy_are_used_in_one_file():
    users = [file.name for file in FILES if CVXPY_INTERNALS.search(file.read_text())]
    assert users == ["cvxpy_internals.py"]
