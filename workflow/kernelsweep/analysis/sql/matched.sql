-- Those of the names under `solutions` that a library could run on some problem.
SELECT DISTINCT solution
FROM standings
SEMI JOIN named USING (solution)
WHERE status <> 'unsupported';
