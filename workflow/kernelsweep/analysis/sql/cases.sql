-- What the checks on the sweep's own data found. Probes and screens bring other data.
SELECT problem, library, init, bounds_check, status, count(*) AS looks
FROM looks
SEMI JOIN planned USING (problem, init, library)
WHERE probe = 'case'
GROUP BY ALL
ORDER BY ALL;
