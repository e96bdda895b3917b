# `snakemake --report X.html` opens a page as a URL, and Chromium leaves one of over 2 MiB blank, as
# one with plotly in it is. A Snakefile is not told the report's name, hence the command line.
FRAMED_PAGE, OTHER_PAGE = "tables.html", "index.html"
if any(word.endswith(".zip") for word in sys.argv):
    FRAMED_PAGE, OTHER_PAGE = OTHER_PAGE, FRAMED_PAGE
offered = lambda name: report(f"reports/{{run}}/{name}", category="Results", labels={"file": name})
# That of a large run is kept, which spares later comparisons and histories from reading its records.
ANALYSIS = directory("results/{run}/analysis")


rule analyse:
    input:
        WORK.measured,
    output:
        ANALYSIS if WORK.keeps_analysis else temp(ANALYSIS),
        touch("results/{run}/done/analysed-as-{run}"),
    log:
        "results/{run}/logs/analyse.log",
    localrule: True
    conda:
        NO_ENVIRONMENT
    threads: WORK.threads
    shell:
        job_command("analyse {wildcards.run} {log}")


rule compare:
    input:
        "results/{run}/analysis",
        WORK.rerun,
    output:
        [offered(name) for name in ("regressions.csv", "regressions.md", "junit.xml")],
        temp("results/{run}/summaries/comparison.json"),
    log:
        "results/{run}/logs/compare.log",
    localrule: True
    conda:
        NO_ENVIRONMENT
    threads: WORK.threads
    params:
        gate=["gate"] * WORK.gate,
    shell:
        job_command("compare {wildcards.run} {log} {params.gate}")


rule history:
    input:
        "results/{run}/analysis",
    output:
        offered("history.csv"),
        temp("results/{run}/summaries/history.json"),
    log:
        "results/{run}/logs/history.log",
    localrule: True
    conda:
        NO_ENVIRONMENT
    threads: WORK.threads
    shell:
        job_command("history {wildcards.run} {log}")


# Which tuning files apply depends on the records, so they are declared once they have been made.
rule export:
    input:
        "results/{run}/analysis",
    output:
        "reports/{run}/exports.txt",
        expand("reports/{{run}}/{name}", name=WORK.tuning_files),
    log:
        "results/{run}/logs/export.log",
    localrule: True
    conda:
        NO_ENVIRONMENT
    threads: WORK.threads
    shell:
        job_command("export {wildcards.run} {log}")


# For a user's rule that asks for one of them, which it may do before anything is measured.
rule tuning_file:
    input:
        "reports/{run}/exports.txt",
    output:
        "reports/{run}/{name}",
    log:
        "results/{run}/logs/{name}.log",
    wildcard_constraints:
        name="|".join(TUNING_FILES),
    localrule: True
    conda:
        NO_ENVIRONMENT
    threads: WORK.threads
    shell:
        job_command("tuning_file {wildcards.run} {log} {wildcards.name}")


ruleorder: export > tuning_file


# For export=FORMAT: loads that file in the target, and keeps the lines for the user's shell.
rule check_export:
    input:
        "reports/{run}/exports.txt",
    output:
        "results/{run}/done/export-{number}",
    log:
        "results/{run}/logs/export-{number}.log",
    localrule: True
    conda:
        NO_ENVIRONMENT
    threads: WORK.threads
    params:
        export=lambda wildcards: WORK.export,
    shell:
        job_command("check_export {wildcards.run} {log} {output} {params.export:q}")


rule report:
    input:
        "results/{run}/analysis",
        multiext("results/{run}/summaries/", "comparison.json", "history.json"),
    output:
        [offered(name) for name in (FRAMED_PAGE, "best.csv", "failures.csv", "caveats.csv")],
        expand("reports/{{run}}/{name}", name=[OTHER_PAGE, "summary.txt", *WORK.upgrade]),
    log:
        "results/{run}/logs/report.log",
    localrule: True
    conda:
        NO_ENVIRONMENT
    threads: WORK.threads
    shell:
        job_command("report {wildcards.run} {log}")
