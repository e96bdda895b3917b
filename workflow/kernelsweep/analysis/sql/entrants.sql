-- A row per solution that has all of its row's last rounds, with a list element per round.
SELECT
    problem, init, library, solution,
    bool_and(admitted AND NOT standings.failed),
    -- An empty problem can take no time that the clock can see.
    list(ln(greatest(time_us, 1e-3)) ORDER BY round),
    CASE WHEN bool_and(coalesce(cpu_us > 0 AND calibration_us > 0, false))
        AND coalesce(median(waits), 0) = 0
        THEN list(ln(greatest(cpu_us, 1e-3)) ORDER BY round)
    END,
    list(ln(greatest(calibration_us, 1e-3)) ORDER BY round),
    median(core_mhz),
    median(memory_mhz),
    any_value(device_id),
    epoch(min(measured_at)),
    epoch(max(measured_at))
FROM last_rounds
JOIN standings USING (problem, library, solution)
WHERE time_us IS NOT NULL
GROUP BY problem, init, library, solution
HAVING count(*) = (SELECT rounds FROM settings)
ORDER BY solution;
