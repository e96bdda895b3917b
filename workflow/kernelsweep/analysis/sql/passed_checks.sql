-- Those of `asked` that were looked at in the same way and passed, and whether all else did too.
SELECT asked.number, looks.library, NOT bool_or(standings.failed)
FROM asked
JOIN looks USING (problem, solution, probe)
JOIN standings USING (problem, library, solution)
WHERE
    looks.init IS NOT DISTINCT FROM asked.init
    AND looks.bounds_check IS NOT DISTINCT FROM asked.bounds_check
GROUP BY asked.number, looks.library
HAVING bool_or(looks.status IN ('ok', 'less_precise')) AND NOT bool_or(looks.failed);
