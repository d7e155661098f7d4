from dsh_command import call_gist


def test_a_gist_is_the_telling_argument():
    assert call_gist('{"description": "List", "command": "ls"}') == "ls"
    assert call_gist('{"id": 3}') == "id: 3"
    assert call_gist('{"cut') == '{"cut'
