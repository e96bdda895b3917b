SELECT problem, library, solution, is_default, status, failed
FROM standings
SEMI JOIN timed USING (problem, library, solution);
