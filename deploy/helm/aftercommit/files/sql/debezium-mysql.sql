-- What Debezium needs in MySQL, once you have created the user. Run it in the database `chat`.
GRANT RELOAD, SHOW DATABASES, REPLICATION SLAVE, REPLICATION CLIENT ON *.* TO debezium;
GRANT SELECT, LOCK TABLES ON * TO debezium;
