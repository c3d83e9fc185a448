<?xml version="1.0" encoding="UTF-8"?>
<project xmlns="http://maven.apache.org/POM/4.0.0">
  <modelVersion>4.0.0</modelVersion>
  <groupId>ufsecp</groupId>
  <artifactId>ufsecp</artifactId>
  <version>${revision}</version>
  <description>Loads the ufsecp extension into a DuckDB JDBC connection</description>
  <licenses>
    <license><name>MIT</name></license>
  </licenses>

  <!-- The Makefile sets the first two. -->
  <properties>
    <revision>0-SNAPSHOT</revision>
    <jdbc.version>1.4.4.0</jdbc.version>
    <extension.folder>${project.basedir}/../../build/release</extension.folder>
    <maven.compiler.release>11</maven.compiler.release>
    <maven.compiler.testRelease>17</maven.compiler.testRelease>
    <project.build.sourceEncoding>UTF-8</project.build.sourceEncoding>
  </properties>

  <dependencies>
    <dependency>
      <groupId>org.duckdb</groupId>
      <artifactId>duckdb_jdbc</artifactId>
      <version>${jdbc.version}</version>
      <scope>provided</scope>
    </dependency>
    <dependency>
      <groupId>org.junit.jupiter</groupId>
      <artifactId>junit-jupiter</artifactId>
      <version>5.14.4</version>
      <scope>test</scope>
    </dependency>
    <dependency>
      <groupId>org.bouncycastle</groupId>
      <artifactId>bcprov-jdk18on</artifactId>
      <version>1.83</version>
      <scope>test</scope>
    </dependency>
  </dependencies>

  <build>
    <!-- `make dist` puts each platform's extension file among the classes. -->
    <directory>${project.basedir}/../../build/java</directory>
    <plugins>
      <plugin>
        <artifactId>maven-resources-plugin</artifactId>
        <version>3.3.1</version>
      </plugin>
      <plugin>
        <artifactId>maven-compiler-plugin</artifactId>
        <version>3.14.1</version>
      </plugin>
      <plugin>
        <artifactId>maven-jar-plugin</artifactId>
        <version>3.4.2</version>
        <configuration><forceCreation>true</forceCreation></configuration>
      </plugin>
      <plugin>
        <artifactId>maven-dependency-plugin</artifactId>
        <version>3.8.1</version>
      </plugin>
      <plugin>
        <artifactId>maven-surefire-plugin</artifactId>
        <version>3.5.4</version>
        <configuration>
          <!-- A heap of fixed size, all touched at the start, so that any growth of the process is native. -->
          <argLine>-Xms128m -Xmx128m -XX:+AlwaysPreTouch</argLine>
          <environmentVariables>
            <OCL_ICD_VENDORS>/etc/OpenCL/vendors/pocl.icd</OCL_ICD_VENDORS>
            <OCL_ICD_FILENAMES></OCL_ICD_FILENAMES>
            <UFSECP_DEVICES>all</UFSECP_DEVICES>
          </environmentVariables>
          <systemPropertyVariables>
            <extension.folder>${extension.folder}</extension.folder>
            <cache.folder>${project.basedir}/../../build/test-cache</cache.folder>
            <junit.jupiter.execution.timeout.default>10 m</junit.jupiter.execution.timeout.default>
          </systemPropertyVariables>
        </configuration>
      </plugin>
    </plugins>
  </build>
</project>
