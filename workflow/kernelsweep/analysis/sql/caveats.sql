SELECT
    problem, init, bounds_check, library, solution, status, detail, command,
    is_default, stage, probe, max_error, wrong_map, measured_at, solution_label, caveat
FROM noted
WHERE caveat IS NOT NULL
-- A continued run makes the probe of an earlier release's caveat again.
QUALIFY row_number() OVER (PARTITION BY problem, library, solution, probe ORDER BY measured_at) = 1
ORDER BY problem, library, solution, measured_at;
