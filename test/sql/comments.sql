-- Every object of the extension has a comment, but for the types that PostgreSQL makes by itself.
WITH members AS (
	SELECT classid, objid FROM pg_depend
	WHERE deptype = 'e' AND refobjid = (SELECT oid FROM pg_extension WHERE extname = 'tgraph')
	EXCEPT
	SELECT tableoid, unnest(ARRAY[typarray, CASE WHEN typrelid <> 0 THEN oid END]) FROM pg_type
)
SELECT count(*) > 100 AS found, array_agg(pg_describe_object(classid, objid, 0) ORDER BY objid)
	FILTER (WHERE description IS NULL) AS without_comment
FROM members LEFT JOIN pg_description ON (classoid, objoid, objsubid) = (classid, objid, 0);
