-- What the checks found. Probes bring their own data, so they have no init mode, and are counted
-- together whatever their bounds check. A heat checks nothing.
SELECT
    problem, library,
    CASE WHEN probe = 'case' THEN init END AS init,
    CASE WHEN probe = 'case' THEN bounds_check END AS bounds_check,
    status, count(*) AS looks
FROM looks
WHERE stage <> 'confirm' AND caveat IS NULL AND (probe IS DISTINCT FROM 'time' OR unverified)
GROUP BY 1, 2, 3, 4, 5;
