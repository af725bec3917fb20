from patchstep.passes.user_passes import read_pass_file


def test_an_imported_built_in_pass_does_not_hide_the_files_rules(tmp_path):
    path = tmp_path / "mine.py"
    path.write_text(
        "from patchstep.passes import rule\n"
        "from patchstep.passes.pipeline import DEFAULT, EXPAND\n"
        "never = rule(name='never')(lambda graph, node: None)\n"
    )
    (found,) = read_pass_file(path)
    assert (found.name, [rule.name for rule in found.rules]) == ("mine", ["never"])
