SELECT problem, library, status, count(*) AS solutions
FROM standings
GROUP BY problem, library, status
ORDER BY problem, library, solutions DESC, status;
