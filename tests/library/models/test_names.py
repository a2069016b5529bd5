import pytest

from streamers import StreamersError
from streamers.backends.models.names import parse_name, pick_gguf

PAGE = "https://huggingface.co/a/b"
FILES = [
    *("a.Q4_K_M.gguf", "a-IQ4_XS.gguf", "a-UD-Q4_K_XL.gguf", "a-UD-Q4_K_M.gguf", "a-TQ1_0.gguf"),
    *("a-NVFP4.gguf", "f/a-bf16-00001-of-00002.gguf", "f/a-bf16-00002-of-00002.gguf"),
]
SIDECARS = [
    "mmproj-F16.gguf",
    "imatrix.gguf",
    "a.imatrix.gguf",
    "a-mtp-Q8_0.gguf",
    "MTP/mtp-a.gguf",
]
SIDECARS += [f"{kind}-a-Q8_0.gguf" for kind in ("eagle3", "mtp", "dflash", "dspark")]


@pytest.mark.parametrize(
    ("given", "meant"),
    [
        ("a/b:ud-q4_k_xl", "a/b:UD-Q4_K_XL"),
        ("hf.co/a/b:latest", "a/b"),
        (f"{PAGE}/", "a/b"),
        (f"{PAGE}/tree/main", "a/b"),
        (f"{PAGE}/tree/v2/Q8_0", "a/b/Q8_0@v2"),
        (f"{PAGE}/blob/main/config.json", "a/b"),
        (f"{PAGE}/resolve/refs%2Fpr%2F1/f/m%20x.gguf?download=true", "a/b/f/m x.gguf@refs/pr/1"),
        (f"{PAGE}?show_file_info=m.gguf#use", "a/b/m.gguf"),
        ("a/b/m.gguf", "a/b/m.gguf"),
        ("a/b@v1:Q6_K", "a/b@v1:Q6_K"),
        ("a/b:Q6_K@v1", "a/b@v1:Q6_K"),
    ],
)
def test_what_people_paste(given, meant):
    assert str(parse_name(given)) == meant


@pytest.mark.parametrize(
    "given", ["gone.gguf", "a/gone.gguf", "here/b/gone.gguf", "a/b/c", "https://x.org/a/b"]
)
def test_a_mistyped_path_is_no_repo(given, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "here").mkdir()
    with pytest.raises(StreamersError, match="no such file"):
        parse_name(given)


@pytest.mark.parametrize(
    ("ending", "picked"),
    [
        ("", [0]),
        (":Q4_K_XL", [2]),
        (":UD-Q4_K_M", [3]),
        (":nvfp4", [5]),
        (":BF16", [6, 7]),
        ("/f/a-bf16-00002-of-00002.gguf", [6, 7]),
    ],
)
def test_picking_among_gguf_files(ending, picked):
    assert pick_gguf(parse_name(f"a/b{ending}"), FILES + SIDECARS).parts == [
        FILES[n] for n in picked
    ]


def test_without_a_preferred_quantization_the_plainly_named_file_is_picked():
    assert pick_gguf(parse_name("a/b"), ["a-Q2_K.gguf", "a.gguf"]).parts == ["a.gguf"]


def test_a_sidecar_is_never_picked_and_a_miss_lists_the_choices():
    model = pick_gguf(parse_name("a/b"), ["a-mxfp4.gguf", *SIDECARS])
    assert (model.parts, model.quant) == (["a-mxfp4.gguf"], "MXFP4")
    assert pick_gguf(parse_name("a/b"), ["a-MTP-Q4_0.gguf"]).quant == "Q4_0"
    for quant in ("F16", "Q4_K", "Q8_0"):
        with pytest.raises(StreamersError, match="BF16, IQ4_XS, Q4_K_M, TQ1_0, UD-Q4_K_M"):
            pick_gguf(parse_name(f"a/b:{quant}"), FILES + SIDECARS)
