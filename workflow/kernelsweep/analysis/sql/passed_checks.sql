-- Those of `asked` that were looked at in the same way, and of a solution that never failed.
SELECT DISTINCT asked.number, looks.library
FROM asked
JOIN looks USING (problem, solution, probe)
JOIN standings USING (problem, library, solution)
WHERE
    looks.init IS NOT DISTINCT FROM asked.init
    AND looks.bounds_check IS NOT DISTINCT FROM asked.bounds_check
    AND looks.status IN ('ok', 'less_precise')
    AND NOT standings.failed;
