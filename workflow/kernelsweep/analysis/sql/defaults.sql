-- A row per problem, init mode and library: the default, or why the library has none.
WITH declined AS (
    SELECT problem, init, library, arg_min(status || ': ' || detail, measured_at) AS declined
    FROM noted
    WHERE probe = 'case'
    GROUP BY problem, init, library
    HAVING bool_and(status = 'unsupported' OR solution IS NULL)
),

defaults AS (
    SELECT problem, library, min(solution) AS default_solution, min(status) AS default_status
    FROM standings
    WHERE is_default
    GROUP BY problem, library
)

SELECT planned.*, default_solution, default_status, declined
FROM planned
LEFT JOIN defaults USING (problem, library)
LEFT JOIN declined USING (problem, init, library);
