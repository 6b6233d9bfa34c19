"""A delay register that is created inside `m.If` is clocked only then, so a stream falls behind."""

import ast
from pathlib import Path

import lbpscan_hdl

REGISTER_FACTORIES = {"add_register", "add_replica_register", "register_and", "delay_to", "hold_at"}
CONDITIONS = {"If", "Elif", "Else", "State", "Case"}


def get_called_name(node):
    function = getattr(node, "func", None)
    return getattr(function, "attr", None) or getattr(function, "id", None)


def find_conditional_registers(source):
    return {
        node.lineno
        for block in ast.walk(ast.parse(source))
        if isinstance(block, ast.With)
        and get_called_name(block.items[0].context_expr) in CONDITIONS
        for statement in block.body
        for node in ast.walk(statement)
        if get_called_name(node) in REGISTER_FACTORIES
    }


def test_no_pipeline_register_is_created_under_a_condition():
    assert find_conditional_registers("with m.If(a):\n    b = c.delay_to(3)") == {2}
    lines = {
        str(path): find_conditional_registers(path.read_text(encoding="utf-8"))
        for path in Path(lbpscan_hdl.__file__).parent.rglob("*.py")
    }
    assert not {name: numbers for name, numbers in lines.items() if numbers}
