"""Single files to copy into a deployment. None of them imports the rest of the workbench."""
