import os
import random
import re
import subprocess

import pytest

from provisioner.errors import UsageError
from provisioner.importing.shell.commands import Command, commands_in

ENV = {"ZONE": "us-east1-c", "FLAGS": "--a  --b", "EMPTY": ""}


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("g a \\\n  --b=1 \\\r\n  --c", ["g", "a", "--b=1", "--c"]),
        ("g a \\  \n  --b \\ --c \\", ["g", "a", "--b", "--c"]),
        ("g a `\n b ^\r\n c `# why` \\\n d", ["g", "a", "b", "c", "d"]),
        ("g a\n   --b\n\n --c", ["g", "a", "--b", "--c"]),
        ("g --b=x,\\\ny\xa0--c", ["g", "--b=x,y", "--c"]),
        ("```sh\n# a comment\n$ g a#b  # it's done\n```\n", ["g", "a#b"]),
        (
            "g 'a $ZONE' \"b $ZONE \\$x \\d\" \\$y ''",
            ["g", "a $ZONE", "b us-east1-c $x \\d", "$y", ""],
        ),
        ('g $FLAGS "$FLAGS" $EMPTY --z=${ZONE}', ["g", "--a", "--b", "--a  --b", "--z=us-east1-c"]),
        ('g ${NO:-$ZONE} "${EMPTY:-x}"', ["g", "us-east1-c", "x"]),
        ('A=1; export B="$A 2"\nC=$B\ng "$C"', ["g", "1 2"]),
        ('A=--a && A+=" --b" && g $A', ["g", "--a", "--b"]),
        ("A=$NO; local A=1; g $A", ["g", "1"]),
        ('g "${EMPTY-x}" "${NO-x}"', ["g", "", "x"]),
        ("$ g a \\\n> --b \\\n  > log", ["g", "a", "--b"]),
        ("g 'a\n$ b \\ \n--c'\n--d=e=f", ["g", "a\n$ b \\ \n--c", "--d=e=f"]),
        ('g "a\n$ b" - 2>&1 "c"\\  d', ["g", "a\n$ b", "-", "c ", "d"]),
        ("g --n 2 >out 2>&1 </dev/null --m &> x", ["g", "--n", "2", "--m"]),
    ],
)
def test_pasted_text_is_split_as_its_author_meant(text, words):
    assert commands_in(text, ENV) == [Command(words)]


def test_operators_end_a_command():
    assert commands_in("a && b || c; d | e &", {}) == [
        Command([c], conditional=c == "c") for c in "abcde"
    ]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("g --zone $NO", r"uses \$NO, which is not set"),
        ("g $(touch made)", "needs a shell"),
        ('g "`touch made`"', "needs a shell"),
        ("g ${ZONE%-*}", "needs a shell"),
        ("g ${{ matrix.zone }}", "filled in by GitHub"),
        ("ZONE=$(cat zone); g $ZONE", "needs a shell"),
        ('ZONE="$(cat "a b" | head -1)"; B=$ZONE; g ${B:-x}', "needs a shell"),
        ("if a; then ZONE=b; fi; g $ZONE", "depends on how the script runs"),
        ("if a; then\n ZONE=b\nelse\n g $ZONE\nfi", "depends on how the script runs"),
        ("[ -n a ] && FLAGS+=' --c'; g $FLAGS", "depends on how the script runs"),
        ("case a in\n b) ZONE=c ;;\nesac; g $ZONE", "depends on how the script runs"),
        ("for ZONE in a b; do g $ZONE; done", "depends on how the script runs"),
        ("FLAGS=(--c --d); g $FLAGS", "array needs a shell"),
        ("g --tags={a,b}", "needs a shell"),
        ("g *.yaml", "needs a shell"),
        ("IFS=,; A=a,b; g $A", "depends on .IFS"),
        ("declare -l ZONE; ZONE=B; g $ZONE", "depends on how the script runs"),
    ],
)
def test_what_only_a_shell_could_tell_is_noted_on_the_command_that_uses_it(text, message):
    assert re.search(message, commands_in(text, ENV)[-1].problem)
    assert commands_in(f"{text}\ng a", ENV)[-1] == Command(["g", "a"])


def test_an_assignment_counts_within_its_block_and_an_argument_is_none():
    text = "if a; then ZONE=b; make ZONE=c; g $ZONE; fi"
    assert Command(["g", "b"], conditional=True) in commands_in(text, ENV)


@pytest.mark.slow
def test_nesting_past_the_limit_is_refused():
    with pytest.raises(UsageError, match="nests too deeply"):
        commands_in("if a; then\n" * 2000 + "b\n" + "fi\n" * 2000, ENV)


def test_an_open_quote_is_refused():
    with pytest.raises(UsageError, match="never closed"):
        commands_in("g 'a b", ENV)


@pytest.mark.parametrize(
    ("text", "value"),
    [
        ("N=1\ncreate() {\n g $N\n}\ncreate", "1"),
        ("die() { exit 1; }\nN=${N:-2}\ng $N", "2"),
        ("log() { local N=1; }\nfunction main {\n local N=3\n log\n g $N\n}", "3"),
        ("main() {\n N=${N:-4}\n g $N\n}", "4"),
        (': "${N:=5}"\ng ${N:-1}', "5"),
        ("N=6\ncat <<-'END' > usage\n\tIt's N=1\nN=2\n\tEND\ng $N", "6"),
        ("N=7\nfor try in 1 2; do g $N && break; done\nN=1", "7"),
        ("N=9; T=$((N * 3)); if (( N < 1 )); then exit; fi; g $N", "9"),
        ("b() { ( cd a && make ); (make); }\nN=10\nc() { g $N; }", "10"),
        ("A=(\n a\n b\n)\nB=$(a $(b); c)\nN=11\ng $N", "11"),
        ("N=8; export N; make N=1; echo read N; g $N", "8"),
    ],
)
def test_a_usual_script_gives_its_value(text, value):
    assert (["g", value], None) in [(one.words, one.problem) for one in commands_in(text, ENV)]


STEPS = [
    *("N={n}", "N={n}", "N={n}", "export N={n}", "N+={n}", "M=$N{n}", "N=${{M:-{n}}}", "f", "h"),
    *(': "${{N:={n}}}"', "unset N", "((N++))", "let N=N+{n}", ": $((N+={n}))", "N[0]={n}"),
    *("read N <<< {n}", "IFS=, read -r N <<< {n}", "printf -v N {n}", "declare -i N={n}"),
    *("( cd / && true )", "M=$((N * 2))", "M=$(true; N={n}; true)", "((N = {n}))", "((--N))"),
    *("false && N={n}", "M=1 || N={n}", "true && M={n} && N={n}", "cat <<E\nN={n}\nE\n:"),
]
BLOCKS = [
    *("if true; then {a}; else {b}; fi", "if false\nthen\n{a}\nelif true; then\n{b}\nfi"),
    *("for i in 1 2; do {a}; {b}; done", "for N in 8 9; do\n{a}\ndone\n{b}"),
    *("case x in\ny)\n{a}\n;;\nx)\n{b}\n;;\nesac", "case x in x) {a};; y) {b};; esac"),
    *("false && {{\n{a}\n}}\n{b}", "true || {{ {a}; }}; {b}", "(\n{a}\n)\n{b}"),
    *("(true; {a}; true); {b}", "( {a} ) && {b}"),
    *("f() {{\n{a}\n}}\n{b}\nf", "function h {{ local N=0; {a}; }}; {b}; h", "{a}\n{b}"),
]


def script(rng, steps):
    if len(steps) == 1:
        return steps[0]
    cut = rng.randrange(1, len(steps))
    return rng.choice(BLOCKS).format(a=script(rng, steps[:cut]), b=script(rng, steps[cut:]))


@pytest.mark.slow
def test_a_value_is_that_of_bash_or_is_refused():
    compared = 0
    for seed in range(600):
        rng = random.Random(seed)
        steps = [rng.choice(STEPS).format(n=n + 1) for n in range(rng.randint(1, 3))]
        steps.insert(rng.randint(0, len(steps)), 'echo got "${N:-none}"')
        text = rng.choice(["", "N=7\n"]) + script(rng, steps)
        (command,) = (one for one in commands_in(text, {}) if "got" in one.words)
        if command.problem is None:
            bash = ["bash", "-c", f"FUNCNEST=3\n{text}"]
            lines = subprocess.run(bash, capture_output=True, text=True).stdout.splitlines()
            # Import reads a function as its first call runs it.
            kept = 1 if "f()" in text or "function" in text else None
            got = [line for line in lines if line.startswith("got")][:kept]
            assert set(got) <= {f"got {command.words[-1]}"}, text
            compared += bool(got)
    assert compared > 100


WORDS = [
    *("a", "--k=v", "$A", "$B", "${B}", '"$B"', "$E", '"$E"', "''", "'$A b'", '"x $A\\$ \\d"'),
    *("\\ ", "\\$A", "\\\n", "-", ",", "=", "/", ".", "a#", "~", "{a,b}", "{a}", "*", "$'a\\tb'"),
    *("${U:-$B}", '"${U:-x y}"', '${U:-"x y"}', "${E-x}", "${E:-${A}}", "${A:+-$A}", "${U:+x}"),
    *("${A:?no}", "${U:=u v}", "${A%a}", "$(echo c)", "$((1+1))", '"$A-$B-c"', "\"${U:-'q'}\""),
]
BETWEEN = [" ", " ", " ", " \\\n  ", " 2>/dev/null ", " </dev/null ", " <<<$A ", "\t"]
BEFORE = [
    *("", "", "true | true | true\n", "IFS=$'\\n\\t'\n", "IFS=:\n", "IFS=, read X <<<1\n"),
    *("A=$A-$B-c\n", "B=$A\\\nb\n", 'export A=z B="$A"\n', "A=z B=$A\n", "A=~/x\n", "\n\\\n"),
    *("cat >/dev/null <<E\nit's $A\nE\n", "case x in\n --a) ;;\n *) ;;\nesac\n", "# it's\n"),
]
AROUND = [
    *("{}", "{}", "X=$({})", "if {}; then :; fi", "true && {} | cat", "f() {{\n{}\n}}; f"),
    *("{} >/dev/null", 'echo "$({})"', "cat <({})", "{} # why", "true | true | true\n{} >&2"),
]


@pytest.mark.slow
def test_gcloud_gets_the_words_that_bash_would_give_it_or_import_cannot_tell(tmp_path):
    (gcloud := tmp_path / "gcloud").write_text('#!/bin/sh\nprintf "%s\\0" "$@" > "$0.words"\n')
    gcloud.chmod(0o755)
    env = {
        "A": "a:1",
        "B": " b  c",
        "E": "",
        "HOME": "/home/me",
        "PATH": f"{tmp_path}:{os.defpath}",
    }
    compared = 0
    for seed in range(300):
        rng, line = random.Random(seed), "gcloud first"
        for _ in range(rng.randint(1, 3)):
            line += rng.choice(BETWEEN) + "".join(rng.choices(WORDS, k=rng.randint(1, 3)))
        text = rng.choice(BEFORE) + rng.choice(AROUND).format(f"{line} last")
        # Import takes a backslash and a space between words for a slip of copying.
        if re.search(r"\s\\ |\\ +\n", text):
            continue
        try:
            (command,) = (one for one in commands_in(text, env) if "gcloud" in one.words)
        except UsageError:
            # The grammar does not take a here-string that follows another redirection.
            if "<<<" not in line:
                raise
            continue
        if command.problem is None:
            subprocess.run(["bash", "-c", text], env=env, capture_output=True, check=True)
            words = (tmp_path / "gcloud.words").read_text().split("\0")[:-1]
            assert command.words[1:] == words, text
            compared += 1
    assert compared > 100
