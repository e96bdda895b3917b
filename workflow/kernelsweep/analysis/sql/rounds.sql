-- The last rounds of each problem and init mode: the driver ran their entrants side by side.
WITH latest AS (
    SELECT *
    FROM looks
    SEMI JOIN planned USING (problem, init, library)
    WHERE stage = 'confirm'
    QUALIFY
        dense_rank() OVER (PARTITION BY problem, init, library ORDER BY round DESC)
        <= (SELECT rounds FROM settings)
)

SELECT
    problem, init, library, solution, round, time_us,
    host_us, core_mhz, workspace_bytes, flops, bytes_moved, command,
    standings.is_default,
    standings.status,
    admitted AND NOT standings.failed AS admitted
FROM latest
JOIN standings USING (problem, library, solution)
WHERE time_us IS NOT NULL;
