"""`mbgen boards`"""

from mbgen.cli.terminal import Json, print_result


def boards(as_json: Json = False) -> None:
    """List the boards, and which of their tools are installed."""
    from mbgen.boards import list_board_names, load_board
    from mbgen.boards.external_programs import get_install_hint, is_installed

    entries, rows = [], []
    install_hints: dict[str, str] = {}
    for board in map(load_board, list_board_names()):
        tools = {program: is_installed(program) for program in board.programs.values()}
        properties = board.model_dump(include={"name", "title", "core", "flash_bytes", "ram_bytes"})
        entries.append(properties | {"standalone": board.standalone is not None, "tools": tools})
        tool_status = ", ".join(
            name if is_installed else f"{name} (missing)" for name, is_installed in tools.items()
        )
        rows.append((board.name, f"{board.title}; {board.core}; {tool_status}"))
        install_hints |= {
            f"No {name}": get_install_hint(name)
            for name, is_installed in tools.items()
            if not is_installed
        }
    print_result(entries, as_json, "Boards", [*rows, *install_hints.items()])
