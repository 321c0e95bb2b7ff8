from tenure.ansible_text import messages

OUTPUT = """[WARNING]: One that is
folded.
[ERROR]: The role was not found.\r
Origin: step.json:1:4\r
\r
1 its source
[ERROR]: Task failed.
fatal: [web1]: FAILED!
"""


def test_messages_come_as_one_line_without_what_follows_them():
    assert messages(OUTPUT, "WARNING") == ["One that is folded."]
    assert messages(OUTPUT, "ERROR") == ["The role was not found.", "Task failed."]
