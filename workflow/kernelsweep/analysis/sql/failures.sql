-- `less_precise` is listed only where it was found in admission: a screen can find it in tens of
-- thousands of split-K configurations, by design. A timed round only repeats an earlier verdict.
SELECT
    problem, init, bounds_check, library, solution, status, detail, command,
    is_default, stage, probe, max_error, wrong_map, measured_at, solution_label
FROM noted
WHERE
    (failed OR (status = 'less_precise' AND stage = 'admit'))
    AND NOT (stage = 'confirm' AND time_us IS NOT NULL);
