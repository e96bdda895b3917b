-- The finalists that a table may offer for other problems: those that failed for none.
SELECT problem, library, solution, any_value([tile_m, tile_n, split_k]) FILTER (tile_m > 0) AS tile
FROM looks
ANTI JOIN (FROM standings WHERE failed) USING (library, solution)
WHERE stage = 'confirm'
GROUP BY problem, library, solution;
