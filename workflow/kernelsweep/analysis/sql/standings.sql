-- A failure in any case of a problem counts against the solution in all of them.
-- It is inconclusive as a whole if a probe that must show a lost term cannot.
CREATE TABLE standings AS
SELECT
    problem,
    library,
    solution,
    bool_or(is_default) AS is_default,
    bool_or(failed) AS failed,
    coalesce(
        arg_min(status, measured_at) FILTER (failed),
        any_value(status) FILTER (status = 'inconclusive' AND starts_with(probe, 'ends')),
        any_value(status) FILTER (status = 'less_precise'),
        any_value(status) FILTER (status = 'unsupported' AND stage = 'screen'),
        any_value(status) FILTER (unverified),
        'ok'
    ) AS status,
    min(time_us) FILTER (stage = 'screen' AND probe IS DISTINCT FROM 'time') AS screen_us
FROM looks
WHERE solution IS NOT NULL
GROUP BY problem, library, solution;
