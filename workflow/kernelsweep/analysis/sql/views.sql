-- The records that the plan asks about. `planned` has a row per problem, init mode and library.
CREATE VIEW looks AS
SELECT records.*, status IN (SELECT unnest(failures) FROM settings) AS failed
FROM records
SEMI JOIN planned USING (problem, library)
WHERE seed = (SELECT seed FROM settings);

-- A failure in any case of a problem counts against the solution in all of them.
CREATE TABLE standings AS
SELECT
    problem,
    library,
    solution,
    bool_or(is_default) AS is_default,
    bool_or(failed) AS failed,
    coalesce(
        arg_min(status, measured_at) FILTER (failed),
        any_value(status) FILTER (status = 'less_precise'),
        any_value(status) FILTER (status = 'unsupported' AND stage = 'screen'),
        any_value(status) FILTER (unverified),
        'ok'
    ) AS status,
    min(time_us) FILTER (stage = 'screen' AND probe IS DISTINCT FROM 'time') AS screen_us
FROM looks
WHERE solution IS NOT NULL
GROUP BY problem, library, solution;

-- Of each problem and init mode: the driver ran their entrants side by side.
CREATE VIEW last_rounds AS
SELECT *
FROM looks
SEMI JOIN planned USING (problem, init, library)
WHERE stage = 'confirm'
QUALIFY
    dense_rank() OVER (PARTITION BY problem, init, library ORDER BY round DESC)
    <= (SELECT rounds FROM settings);
