# Kafka Connect with the same Debezium jars as the local stack.
ARG MAVEN_IMAGE=maven:3.9.11-eclipse-temurin-21
ARG KAFKA_IMAGE=apache/kafka:4.3.1

FROM ${MAVEN_IMAGE} AS jars
WORKDIR /src
COPY deploy/local/jars/debezium-postgres/pom.xml ./
RUN mvn --batch-mode --quiet org.apache.maven.plugins:maven-dependency-plugin:3.8.1:copy-dependencies \
    -DincludeScope=runtime -DoutputDirectory=/opt/plugins/debezium-postgres

FROM ${KAFKA_IMAGE}
COPY --from=jars /opt/plugins /opt/plugins
COPY --chown=appuser deploy/compose/connect.properties /opt/
CMD ["/opt/kafka/bin/connect-distributed.sh", "/opt/connect.properties"]
