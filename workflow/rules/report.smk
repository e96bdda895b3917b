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
        "{params.python:q} -P -m kernelsweep.flow analyse {wildcards.run} {log}"


rule report:
    input:
        "results/{run}/analysis",
    output:
        multiext("reports/{run}/", "index.html", "best.csv", "failures.csv", "summary.txt"),
    log:
        "results/{run}/logs/report.log",
    conda:
        NO_ENVIRONMENT
    params:
        python=PYTHON,
    shell:
        "{params.python:q} -P -m kernelsweep.flow report {wildcards.run} {log}"
