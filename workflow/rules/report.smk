# `snakemake --report X.html` opens a page as a URL, and Chromium leaves one of over 2 MiB blank, as
# one with plotly in it is. A Snakefile is not told the report's name, hence the command line.
FRAMED_PAGE, OTHER_PAGE = "tables.html", "index.html"
if any(word.endswith(".zip") for word in sys.argv):
    FRAMED_PAGE, OTHER_PAGE = OTHER_PAGE, FRAMED_PAGE
offered = lambda name: report(f"reports/{{run}}/{name}", category="Results", labels={"file": name})


rule analyse:
    input:
        MEASURED,
    output:
        temp(directory("results/{run}/analysis")),
    log:
        "results/{run}/logs/analyse.log",
    conda:
        NO_ENVIRONMENT
    params:
        python=PYTHON,
    shell:
        "{params.python:q} -P -m kernelsweep.jobs analyse {wildcards.run} {log}"


rule report:
    input:
        "results/{run}/analysis",
    output:
        [offered(name) for name in (FRAMED_PAGE, "best.csv", "failures.csv", "history.csv")],
        [offered(name) for name in ("regressions.csv", "regressions.md", "junit.xml")],
        multiext("reports/{run}/", OTHER_PAGE, "summary.txt", "exports.txt"),
    log:
        "results/{run}/logs/report.log",
    conda:
        NO_ENVIRONMENT
    params:
        python=PYTHON,
        job="settle" if MEASURES_AGAIN else "write",
    shell:
        "{params.python:q} -P -m kernelsweep.jobs {params.job} {wildcards.run} {log}"
