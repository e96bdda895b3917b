-- Names under `solutions` that no library could run on any problem: most likely mistyped.
SELECT unnest(named) AS solution FROM settings
EXCEPT
SELECT solution FROM standings WHERE status <> 'unsupported'
ORDER BY solution;
