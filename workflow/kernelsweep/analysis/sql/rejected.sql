-- Solutions that may not win, although their one look in the screen beat every possible winner.
WITH bar AS (
    SELECT problem, library, min(screen_us) AS winner_screen_us
    FROM standings
    SEMI JOIN winners USING (problem, library, solution)
    GROUP BY problem, library
),

faster AS (
    SELECT
        problem, library, solution, status, screen_us, winner_screen_us,
        count(*) OVER (PARTITION BY problem, library) AS total
    FROM standings
    JOIN bar USING (problem, library)
    ANTI JOIN admitted USING (problem, library, solution)
    WHERE (failed OR status = 'less_precise') AND screen_us < winner_screen_us
    QUALIFY row_number() OVER (PARTITION BY problem, library ORDER BY screen_us, solution) <= 3
)

SELECT
    faster.*,
    arg_min(detail, measured_at) AS detail,
    any_value(solution_label) AS solution_label,
    arg_min(command, measured_at) AS command
FROM faster
JOIN noted USING (problem, library, solution, status)
GROUP BY ALL
ORDER BY problem, library, screen_us, solution;
