SELECT problem, library, solution, status FROM standings SEMI JOIN asked USING (problem, solution);
