"""Test the public corpora's readers. The MIMIC rows and the abstracts are synthetic."""

import gzip
import json
import tracemalloc
from zipfile import ZipFile

import pyarrow
import pyarrow.feather
import pytest

from icdserve.errors import InputError
from icdserve.note import Note
from icdserve_training.corpora import DataSettings, Example, load_corpus

MIMIC3 = {
    "NOTEEVENTS.csv.gz": """\
"ROW_ID","SUBJECT_ID","HADM_ID","CHARTDATE","CHARTTIME","STORETIME","CATEGORY","DESCRIPTION",\
"CGID","ISERROR","TEXT"
1,7,100,2150-01-01,,,"Discharge summary","Addendum",,,"Later."
2,8,200,2150-01-01,,,"Discharge summary","Report",,,"Fell."
3,7,100,2150-01-01,,,"Nursing","Report",,,"Slept."
4,7,100,2150-01-01,,,"Discharge summary","Report",,,"Colitis,
""severe""."
5,7,100,2150-01-01,,,"Discharge summary","Report",,1,"Wrong patient."
6,9,,2150-01-01,,,"Discharge summary","Report",,,"No admission."
7,9,300,2150-01-01,,,"Discharge summary","Report",,,"No codes."
8,6,400,2150-01-01,,,"Discharge summary","Report",,,"Hypertension."
""",
    "DIAGNOSES_ICD.csv": """\
ROW_ID,SUBJECT_ID,HADM_ID,SEQ_NUM,ICD9_CODE
1,7,100,1,"00845"
2,8,200,1,"E8889"
3,7,100,2,"4019"
4,9,300,,
5,8,200,2,"V1582"
6,6,400,1,"4019"
""",
    "D_ICD_DIAGNOSES.csv": """\
ROW_ID,ICD9_CODE,SHORT_TITLE,LONG_TITLE
1,"00845","C diff","Intestinal infection due to Clostridium difficile"
2,"4019","Hypertension NOS","Unspecified essential hypertension"
3,"E8889","Fall NOS","Unspecified fall"
""",
}
MIMIC4 = {
    "note/discharge.csv.gz": """\
note_id,subject_id,hadm_id,note_type,note_seq,charttime,storetime,text
7-DS-1,7,100,DS,1,2150-01-01,2150-01-01,Fell.
8-DS-1,8,200,DS,1,2150-01-01,2150-01-01,Deficiency.
9-DS-1,9,300,DS,1,2150-01-01,2150-01-01,Hypertension.
""",
    "hosp/diagnoses_icd.csv.gz": """\
subject_id,hadm_id,seq_num,icd_code,icd_version
7,100,1,E8889  ,9
8,200,1,E8889  ,10
9,300,1,I10    ,10
""",
    "hosp/d_icd_diagnoses.csv.gz": """\
icd_code,icd_version,long_title
E8889,9,Unspecified fall
E8889,10,Other specified metabolic disorders
I10,10,Essential hypertension
""",
}
ARTICLE = """<PubmedArticle><MedlineCitation><PMID Version="1">{}</PMID><Article>
<ArticleTitle>Gout in <i>Canis</i>.</ArticleTitle><Abstract><AbstractText Label="AIM">Uric acid
</AbstractText><AbstractText>rose by 5 &#181;g.</AbstractText></Abstract></Article>
<CommentsCorrectionsList><CommentsCorrections><PMID>99</PMID></CommentsCorrections>
</CommentsCorrectionsList><MeshHeadingList>
<MeshHeading><DescriptorName UI="D006073">Gout</DescriptorName>
<QualifierName>blood</QualifierName></MeshHeading>
<MeshHeading><DescriptorName UI="D004285">Dogs</DescriptorName></MeshHeading>
</MeshHeadingList></MedlineCitation></PubmedArticle>"""
NO_ABSTRACT = "<PubmedArticle><MedlineCitation><PMID>2</PMID></MedlineCitation></PubmedArticle>"
ABSTRACT = Example(Note.of("Gout in Canis.\nUric acid\nrose by 5 µg.", "1"), ("Gout", "Dogs"))


def build_pubmed_xml(count):
    articles = "".join(ARTICLE.format(number + 1) for number in range(count))
    return f"<PubmedArticleSet>{articles}{NO_ABSTRACT}</PubmedArticleSet>"


def build_bioasq_json(count):
    article = {
        "title": "Gout in Canis.",
        "abstractText": "Uric acid\nrose by 5 µg.",
        "meshMajor": ["Gout", "Dogs"],
    }
    articles = [article | {"pmid": str(number + 1)} for number in range(count)]
    return json.dumps({"articles": articles}, ensure_ascii=False)


@pytest.fixture
def load(tmp_path):
    def load(corpus, files, **settings):
        for name, text in files.items():
            (tmp_path / name).parent.mkdir(exist_ok=True)
            content = text.encode(settings.get("encoding", "utf-8"))
            (tmp_path / name).write_bytes(gzip.compress(content) if ".gz" in name else content)
        settings = DataSettings(corpus=corpus, **{"dev_share": 0} | settings)
        return load_corpus(settings, tmp_path, tmp_path / "work")

    return load


def get_note_ids(split):
    return [example.note.id for example in split]


def test_mimic3_joins_summaries_by_admission_and_formats_codes(load, tmp_path):
    corpus = load("mimic3", MIMIC3)
    first, second, _ = corpus.train
    assert [each.text for each in first.note.sections] == ['Colitis,\n"severe".', "Later."]
    assert (first.note.id, first.patient, first.codes) == ("100", "7", ("008.45", "401.9"))
    assert second.codes == ("E888.9", "V15.82")
    assert list(corpus.codes.by_code) == ["008.45", "401.9", "E888.9", "V15.82"]
    assert not list((tmp_path / "work").iterdir())


def test_mimic3_with_published_lists(load):
    lists = {
        f"lists/{split}_{size}_hadm_ids.csv": text
        for size, texts in {
            "full": ("100\n", "200\n", "400\n"),
            "50": ("100\n200\n", "400", ""),
        }.items()
        for split, text in zip(("train", "dev", "test"), texts, strict=True)
    }
    full = load("mimic3", MIMIC3 | lists, splits="lists")
    assert (get_note_ids(full.train), get_note_ids(full.dev)) == (["100"], ["200"])
    assert get_note_ids(load("mimic3", {}, splits="lists", held_out="test").dev) == ["400"]
    top = load("mimic3", {}, splits="lists", commonest=50)
    assert (get_note_ids(top.train), get_note_ids(top.dev)) == (["100", "200"], ["400"])


def test_mimic4_filters_by_icd_version(load, tmp_path):
    ninth = load("mimic4", MIMIC4, icd_version=9)
    assert [example.codes for example in ninth.train] == [("E888.9",)]
    assert [entry.name for entry in ninth.codes.entries] == ["Unspecified fall"]
    splits = pyarrow.table({"_id": [200, 300], "split": ["train", "val"]})
    pyarrow.feather.write_feather(splits, tmp_path / "splits.feather")
    tenth = load("mimic4", {}, splits="splits.feather")
    assert [example.codes for example in (*tenth.train, *tenth.dev)] == [("E88.89",), ("I10",)]
    assert get_note_ids(tenth.dev) == ["300"]


def test_mimic_codes_without_leading_zeros_are_rejected(load):
    diagnoses = MIMIC3["DIAGNOSES_ICD.csv"].replace('"V1582"', "42")
    with pytest.raises(InputError, match=r"DIAGNOSES_ICD.csv, row 6: .* leading zeros"):
        load("mimic3", MIMIC3 | {"DIAGNOSES_ICD.csv": diagnoses})


def test_pubmed_and_bioasq_give_the_same_examples(load, tmp_path):
    with ZipFile(tmp_path / "c.zip", "w") as archive:
        archive.writestr("allMeSH.json", build_bioasq_json(1))
    corpus = load("mesh", {"a.xml.gz": build_pubmed_xml(1), "b.json": build_bioasq_json(1)})
    assert list(corpus.train) == [ABSTRACT] * 3
    assert list(corpus.codes.by_code) == ["Dogs", "Gout"]


def test_bioasq_in_latin_1(load):
    assert list(load("mesh", {"mesh/a.json": build_bioasq_json(1)}, encoding="latin-1").train) == [
        ABSTRACT
    ]
    with pytest.raises(InputError, match="latin-1"):
        load("mesh", {})


@pytest.mark.parametrize(
    ("name", "write"), [("a.xml", build_pubmed_xml), ("a.json", build_bioasq_json)]
)
def test_abstracts_are_streamed(load, tmp_path, name, write):
    def measure_peak_bytes(count):
        (tmp_path / name).write_text(write(count))
        tracemalloc.start()
        try:
            assert len(load("mesh", {}).train) == count
            return tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()

    small = measure_peak_bytes(600)
    assert measure_peak_bytes(3000) - small < 2400 * 100
    with pytest.raises(InputError, match=f"{name} is not"):
        load("mesh", {name: write(3)[:-30]})


@pytest.mark.parametrize("corpus", ["codiesp", "chip-cdn", "mesh", "mimic3"])
def test_missing_data_error_names_the_fetch_command(load, corpus):
    with pytest.raises(InputError, match="icdserve fetch"):
        load(corpus, {})


def test_codiesp(shared_data, tmp_path):
    corpus = load_corpus(DataSettings(corpus="codiesp", language="es"), shared_data, tmp_path)
    assert (len(corpus.train), len(corpus.dev), len(corpus.unlabelled)) == (500, 250, 2751)
    assert all(code in corpus.codes.by_code for each in corpus.train for code in each.codes)
    assert any(code not in corpus.codes.by_code for each in corpus.dev for code in each.codes)
    # So evidence F1 judges every code, as the organisers' scorer does.
    assert all({span.code for span in each.spans} == set(each.codes) for each in corpus.dev)


def test_chip_with_dev_can_output_every_label(shared_data, tmp_path):
    corpus = load_corpus(DataSettings(corpus="chip-cdn", with_dev=True), shared_data, tmp_path)
    assert (len(corpus.train), len(corpus.dev), corpus.language) == (6000, 0, "zh")
    assert all(code in corpus.codes.by_code for each in corpus.train for code in each.codes)
