SELECT
    problem, init, library, solution, round, time_us,
    host_us, core_mhz, workspace_bytes, flops, bytes_moved, command,
    standings.is_default,
    standings.status,
    admitted AND NOT standings.failed AS admitted
FROM last_rounds
JOIN standings USING (problem, library, solution)
WHERE time_us IS NOT NULL;
