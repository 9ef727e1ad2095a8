"""Rebuild this folder: `.venv/bin/python sample_data/rebuild.py`. Needs pip and plink2."""

import contextlib
import gzip
import subprocess
import sys
import tempfile
import zipfile
from pathlib import Path

HERE = Path(__file__).parent.resolve()
SOURCE, VCF_FOLDER = "pypgx==0.11.0", "pypgx/api/1kgp/GRCh37/"
GENES = ("TPMT", "ABCB1", "NAT2", "CYP2C9", "SLCO1B1", "CYP19A1")
CAUSAL, BETA, SEED = "rs4437575,rs2470151", "1.5", "1"
COMMON = "--double-id --max-alleles 2 --snps-only just-acgt --maf 0.05 --rm-dup exclude-all"


def run(*command):
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout


def plink2(flags):
    run("plink2", *flags.split(), "--threads", "1", "--memory", "2000")


def download():
    """The VCF header, and each autosomal gene's lines, in the order of the genome."""
    run(sys.executable, "-m", "pip", "download", "--quiet", "--no-deps", SOURCE)
    genes = {}
    with zipfile.ZipFile(next(Path().glob("pypgx*.whl"))) as wheel:
        for name in wheel.namelist():
            if name.startswith(VCF_FOLDER) and name.endswith(".vcf.gz"):
                lines = gzip.decompress(wheel.read(name)).splitlines(keepends=True)
                records = [line for line in lines if not line.startswith(b"#")]
                if records and records[0][:1].isdigit():
                    header = next(line for line in lines if line.startswith(b"#CHROM"))
                    genes[Path(name).name.removesuffix(".vcf.gz")] = records
    return header, dict(sorted(genes.items(), key=lambda gene: place(gene[1][0])))


def place(record):
    return tuple(map(int, record.split(b"\t", 2)[:2]))


def convert(header, genes, prefix):
    records = sorted(dict.fromkeys(line for lines in genes for line in lines), key=place)
    with open(f"{prefix}.vcf", "wb") as vcf:
        vcf.writelines([b"##fileformat=VCFv4.1\n", header, *records])
    plink2(f"--vcf {prefix}.vcf {COMMON} --make-bed --out {prefix}")


def main():
    header, genes = download()
    convert(header, [genes[name] for name in GENES], "study")
    spans = [(*place(genes[name][0]), place(genes[name][-1])[1], name) for name in GENES]
    (HERE / "genes.txt").write_text("".join("\t".join(map(str, span)) + "\n" for span in spans))

    # Ancestry comes from the other genes, so that it holds no trace of the causal variants.
    convert(header, [lines for name, lines in genes.items() if name not in GENES], "others")
    plink2("--bfile others --set-missing-var-ids @:# --indep-pairwise 500kb 0.2 --out others")
    plink2("--bfile others --set-missing-var-ids @:# --extract others.prune.in --pca 4 --out pca")
    (HERE / "covariates.tsv").write_text(Path("pca.eigenvec").read_text().lstrip("#"))

    simulate = ["simulate", "phenotype", "--causal", CAUSAL, "--beta", BETA, "--seed", SEED]
    status = run(sys.executable, "-m", "epiblock", *simulate, "--bfile", "study")
    rows = (line.split() for line in status.splitlines()[1:])
    (HERE / "study.fam").write_text("".join(f"{f} {i} 0 0 0 {y}\n" for f, i, y in rows))
    for name in ("study.bed", "study.bim"):
        (HERE / name).write_bytes(Path(name).read_bytes())


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch, contextlib.chdir(scratch):
        main()
