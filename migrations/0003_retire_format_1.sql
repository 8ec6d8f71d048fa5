-- Moves the tables of format 1 aside. `store::upgrade` converts their records, and then drops them.

DROP VIEW resource_replacements;
DROP TABLE resources;
DROP TABLE changed_objects;
DROP TABLE listings;

ALTER TABLE meta RENAME TO v1_meta;
ALTER TABLE sources RENAME TO v1_sources;
ALTER TABLE workspaces RENAME TO v1_workspaces;
ALTER TABLE ledger RENAME TO v1_ledger;
ALTER TABLE heads RENAME TO v1_heads;
ALTER TABLE objects RENAME TO v1_objects;
ALTER TABLE plans RENAME TO v1_plans;
ALTER TABLE summaries RENAME TO v1_summaries;
ALTER TABLE deliveries RENAME TO v1_deliveries;
