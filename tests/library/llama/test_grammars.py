"""GBNF that only one of the two matchers can take still works, and quietly."""

import re

import pytest
from support.ggufs import write_gguf

from streamers import GenerationRequest, StreamersError
from streamers.backends.llama import Generator, check_constraint
from streamers.backends.llama.constraints import compile_grammar

LEFT_RECURSIVE = 'root ::= sum ";"\nsum ::= sum "+" [ab] | [ab]'
MANY_RULES = "".join(f'rule{number} ::= "a"\n' for number in range(5001))


@pytest.fixture(scope="module")
def generator(tmp_path_factory):
    model = write_gguf(tmp_path_factory.mktemp("toy") / "toy.gguf")
    with Generator(model, cache=False, threads=1) as loaded:
        yield loaded


@pytest.mark.parametrize(
    ("grammar", "pattern"),
    [
        pytest.param(LEFT_RECURSIVE, r"[ab](\+[ab])*;", id="left recursion"),
        pytest.param(
            'root ::= a ";"\na ::= b "x" | [<y>]\nb ::= a', "[<y>]x*;", id="indirect recursion"
        ),
        pytest.param('root ::= ("a"?)* ";"', "a*;", id="a repetition that may be empty"),
        pytest.param('root ::= first_name ";"\nfirst_name ::= "Ann"', "Ann;", id="an underscore"),
        pytest.param('root ::= "a"{2001}', "a{2001}", id="a high count"),
        pytest.param('root ::= ([ab]{0,50} ";"){40}', "([ab]{0,50};){40}", id="nested counts"),
        pytest.param('# why\rroot ::= a # so\ra ::= "x"\r', "x", id="CR line ends"),
        pytest.param('root ::= "x"\n' + MANY_RULES, "x", id="many rules"),
        pytest.param('root ::= "x"\n#' + "-" * 1_000_000, "x", id="a long file"),
    ],
)
def test_a_grammar_is_enforced_with_nothing_on_stderr(generator, capfd, grammar, pattern):
    check_constraint(GenerationRequest("Hi", grammar=grammar))
    result = generator.generate("Hi", grammar=grammar, seed=1, temperature=5, max_tokens=2100)
    assert re.fullmatch(pattern, result.answer) and result.finish_reason == "stop"
    assert capfd.readouterr().err == ""


@pytest.mark.parametrize(
    ("rule", "matcher"),
    [
        ('"a"{2000}', "llama.cpp"),
        ('"a"{0,9000}', "llama.cpp"),
        ('([ab]{0,49} ";"){40}', "llama.cpp"),
        ('([ab]{0,49} ";"+){40}', "llguidance"),
        ('"a"{2001,}', "llguidance"),
    ],
)
def test_llama_cpp_gets_every_repetition_that_it_can_take(capfd, rule, matcher):
    assert compile_grammar(GenerationRequest("Hi", grammar=f"root ::= {rule}")).matcher == matcher
    assert capfd.readouterr().err == ""


def test_a_grammar_that_neither_takes_gets_the_plainer_reason():
    with pytest.raises(StreamersError, match="no rule named 'missing'"):
        check_constraint(GenerationRequest("Hi", grammar=LEFT_RECURSIVE + " | missing"))


def test_a_chain_of_rules_that_would_take_minutes_to_convert_is_refused():
    chain = "".join(f'r{number} ::= "a" r{number + 1}\n' for number in range(6000))
    with pytest.raises(StreamersError, match="limit of 5000 rules"):
        check_constraint(GenerationRequest("Hi", grammar=f'root ::= r0\n{chain}r6000 ::= "a"'))
