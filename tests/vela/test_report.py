import random
from dataclasses import replace

import pytest

from accelcheck import BadInput
from accelcheck_vela.performance import contradictions
from accelcheck_vela.report import LayerEstimate, read_layers, read_totals

LEGACY = (
    "TFLite_operator,NNG Operator,SRAM Usage,Peak%,Op Cycles,Network%,NPU,SRAM AC,DRAM AC,OnFlash AC,OffFlash AC,"
    "MAC Count,Network%,Util%,Name\n"
)
ROW = "CONV_2D,Conv2DBias,1200,50.0,700.5,25.0,600.0,30.0,4.0,5.0,6.0,9000,75.0,12.5,conv;relu\n"
CONV = LayerEstimate("CONV_2D", "Conv2DBias", "conv;relu", True, 1200, 700.5, 600, 30, 4, 5, 6, 9000, 12.5)


@pytest.fixture
def saved(tmp_path):
    def save(text):
        (tmp_path / "report.csv").write_bytes(text.encode())
        return tmp_path / "report.csv"

    return save


@pytest.mark.parametrize(
    ("core", "cycles", "count", "sram"), [("regor", 58_340, 49, 22_192), ("legacy", 51_430, 42, 20_896)]
)
def test_the_corpus_adds_up(corpus, core, cycles, count, sram):
    totals = read_totals(corpus / f"vela/kws_u55_{core}_summary.csv")
    layers = read_layers(corpus / f"vela/kws_u55_{core}_per-layer.csv")
    assert (totals.cycles, len(layers), totals.used_bytes["sram"]) == (cycles, count, sram)
    assert totals.bytes_per_second[totals.weights_memory] == pytest.approx(500e6)
    assert list(contradictions(totals, layers)) == []
    short = list(contradictions(totals, layers[1:]))
    assert [text.split(", and")[0].split(" ", 6)[6] for text in short] == ["cycles", "NPU cycles", "MACs"]
    assert list(contradictions(totals, layers[1:], complete=False)) == []
    assert list(contradictions(totals, layers * 2, complete=False))
    assert "inferences a second is not" in next(contradictions(replace(totals, inferences_per_second=1e6), layers))


@pytest.mark.parametrize(
    "text",
    [
        LEGACY + ROW + ROW,
        LEGACY + ROW + LEGACY + ROW,
        "\ufeff" + (LEGACY + ROW + "\n,,,\n" + ROW).replace("\n", "\r\n"),
        "My report\n\n" + LEGACY.upper() + ROW + ROW.replace(",", " , ").rstrip(),
        (LEGACY + ROW + ROW).replace(",", "\t"),
        LEGACY + ROW + ROW.replace("9000", '"9,000"') + ROW.replace("CONV_2D", "Total"),
        (LEGACY + ROW + ROW).replace("conv;relu", '"conv;relu"').replace(",", ";").replace(".", ","),
    ],
    ids=[
        "plain",
        "header repeated",
        "Windows",
        "title, capitals and spaces",
        "tabs",
        "grouping and a total",
        "decimal commas",
    ],
)
def test_layers_as_people_save_them(saved, text):
    assert read_layers(saved(text)) == (CONV, CONV)


@pytest.mark.parametrize("name", ["a,b", 'say "x', "a,b,c"])
def test_names_that_vela_does_not_quote(saved, name):
    assert read_layers(saved(LEGACY + ROW.replace("conv;relu", name) + ROW)) == (replace(CONV, name=name), CONV)


@pytest.mark.parametrize("text", ["", "\n", LEGACY])
def test_an_empty_file_has_no_layers(saved, text):
    assert read_layers(saved(text)) == ()


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (LEGACY.replace("MAC Count", "MACs") + ROW, "the column 'MAC Count' is missing"),
        (LEGACY.replace("SRAM Usage,", ""), "the column 'Staging Usage' or 'SRAM Usage' is missing"),
        (LEGACY.replace("Peak%", "NPU") + ROW, "the column 'NPU' appears twice"),
        (LEGACY + ROW[:40], r"report.csv:2: the row has 7 cells, and the header 15"),
        (LEGACY + ROW.replace("700.5", "nan"), "report.csv:2: Op Cycles must be a plain number"),
        (LEGACY + ROW.replace("9000", "-1"), "MAC Count must be a plain number"),
        (
            (LEGACY + "CONV_2D,Conv2D" + ",1" * 12 + ",x").replace(",", ";").replace("1", "1.200"),
            "may be thousands or a fraction",
        ),
    ],
)
def test_a_bad_report_says_why(saved, text, message):
    with pytest.raises(BadInput, match=message):
        read_layers(saved(text))


def test_a_missing_file_names_its_path(tmp_path):
    for read in (read_layers, read_totals):
        with pytest.raises(BadInput, match=f"unable to read {tmp_path / 'absent.csv'}"):
            read(tmp_path / "absent.csv")


def test_a_bad_summary_says_why(corpus, saved):
    header, row = (corpus / "vela/kws_u55_regor_summary.csv").read_text().splitlines()
    for text, message in (
        (header, "this has 0"),
        (f"{header}\n{row}\n{row}", "this has 2"),
        (f"{header.replace('cycles_total', 'total')}\n{row}", "'cycles_total' is missing"),
        (f"{header}\n{row.replace('Off-chip Flash', 'Tape')}", "names no memory"),
    ):
        with pytest.raises(BadInput, match=message):
            read_totals(saved(text))


def fuzz(saved, read, text, seed, count):
    dice, refused = random.Random(seed), 0
    for _ in range(count):
        changed = text
        for _ in range(dice.randint(1, 4)):
            at = dice.randrange(len(changed))
            piece = dice.choice([*',;\t"\n\r\0-e.9 é', "", "1e999", "inf", "nan"])
            changed = changed[:at] + piece + changed[at + dice.choice([0, 1, 20]) :]
        try:
            read(saved(changed))
        except BadInput:
            refused += 1
    return refused


def test_any_damage_is_read_or_refused(saved):
    assert 0 < fuzz(saved, read_layers, LEGACY + ROW + ROW, 0, 1000) < 1000
