-- The failures of each solution, the first one first.
SELECT problem, library, solution, probe, init, bounds_check, status, detail, command
FROM looks
WHERE failed AND NOT (stage = 'confirm' AND time_us IS NOT NULL)
ORDER BY measured_at;
