-- A row per solution of an unverified run. An impossible speed has no time.
SELECT
    problem, init, library, solution,
    bool_or(is_default) AS is_default,
    median(time_us) AS time_us,
    min(detail) FILTER (time_us IS NULL) AS impossible,
    any_value(flops) AS flops,
    any_value(bytes_moved) AS bytes_moved
FROM noted
WHERE unverified
GROUP BY problem, init, library, solution;
